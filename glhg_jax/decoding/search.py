"""From a batch of inputs to candidate replies, as one function to compile."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, Key

from glhg_jax.data.batch import PAD, PADDED, Batch, Capacity
from glhg_jax.decoding.beam import beam_search
from glhg_jax.decoding.rules import Hypotheses, Rules, Settings
from glhg_jax.decoding.sampling import sample
from glhg_jax.model.generator import Generator, Params, Scores
from glhg_jax.model.ops.dropout import mix


class Found(NamedTuple):
    hypotheses: Hypotheses
    problem_type: Int[Array, " batch"]
    attention: Float[Array, "batch 2 history"] | None
    scores: Scores | None
    recall: Any = None


def _keys(seeds: ArrayLike, batch: Batch, count: int) -> Key[Array, "batch count"]:
    """Random keys that follow from each example's own seed and tokens, wherever in a batch it stands."""

    def of_example(seed: Array, digest: Array) -> Array:
        return jax.random.split(jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), digest), count)

    tokens = jnp.concatenate(batch.sources(), 1)
    digests = mix(mix(0, jnp.arange(tokens.shape[1])), tokens).sum(1)
    return jax.vmap(of_example)(jnp.broadcast_to(seeds, digests.shape), digests)


def search(
    params: Params,
    prepared: Any,
    batch: Batch,
    settings: Settings,
    recall: Any = None,
    *,
    model: Generator,
    rules: Rules,
    method: str,
    count: int,
    capacity: Capacity = PADDED,
    halvings: int = 0,
    score: bool = False,
) -> Found:
    """`count` beams or samples for each example. With `score`, the same encoding also gives the targets' likelihoods.

    `prepared` is what the model's `for_decoding` makes of `params`, and `recall` is for its `encode_recalling`.
    """
    bound = model.bind({"params": params})
    if recall is None:
        memory = bound.encode(batch, capacity.encoder)
    else:
        memory, recall = model.encode_recalling(params, prepared, batch, recall)
    stepper, real = model.stepper(params, prepared, batch, memory, capacity), batch.history[:, 0] != PAD
    if method == "beam":
        hypotheses = beam_search(stepper, real, count, rules, settings, model.mesh, halvings)
    else:
        hypotheses = sample(stepper, real, _keys(settings.seed, batch, count), rules, settings, model.mesh, halvings)
    scores = bound.score(batch, memory, capacity) if score else None
    return Found(hypotheses, bound.problem_type(memory), memory.attention, scores, recall)
