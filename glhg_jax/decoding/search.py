"""From a batch of inputs to candidate replies, as one function to compile."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, Key

from glhg_jax.decoding.beam import beam_search
from glhg_jax.decoding.rules import Hypotheses, Rules, Settings
from glhg_jax.decoding.sampling import sample
from glhg_jax.decoding.step import CachedDecoder, DecoderWeights
from glhg_jax.model.batch import PAD, PADDED, Batch, Capacity
from glhg_jax.model.glhg import Glhg, Params, Scores
from glhg_jax.model.graph import Attention
from glhg_jax.model.noise import mix


class Found(NamedTuple):
    hypotheses: Hypotheses
    problem_type: Int[Array, " batch"]
    attention: Attention | None
    scores: Scores | None


def _keys(seeds: ArrayLike, batch: Batch, count: int) -> Key[Array, "batch count"]:
    """Random keys that follow from each example's own seed and tokens, wherever in a batch it stands."""

    def of_example(seed: Array, digest: Array) -> Array:
        return jax.random.split(jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), digest), count)

    tokens = jnp.concatenate([batch.situation, batch.intention, batch.history], 1)
    digests = mix(mix(0, jnp.arange(tokens.shape[1])), tokens).sum(1)
    return jax.vmap(of_example)(jnp.broadcast_to(seeds, digests.shape), digests)


def search(
    params: Params,
    weights: DecoderWeights,
    batch: Batch,
    settings: Settings,
    *,
    model: Glhg,
    rules: Rules,
    method: str,
    count: int,
    capacity: Capacity = PADDED,
    halvings: int = 0,
    score: bool = False,
) -> Found:
    """`count` beams or samples for each example. With `score`, the same encoding also gives the targets' likelihoods.

    `weights` is what `decoder_weights` makes of `params`.
    """
    glhg = model.bind({"params": params})
    memory = glhg.encode(batch, capacity.encoder)
    decoder, real = CachedDecoder(model, params, weights, memory, capacity.encoder), batch.history[:, 0] != PAD
    if method == "beam":
        hypotheses = beam_search(decoder, real, count, rules, settings)
    else:
        hypotheses = sample(decoder, real, _keys(settings.seed, batch, count), rules, settings, halvings)
    scores = glhg.score(batch, memory, capacity) if score else None
    return Found(hypotheses, glhg.classify(memory)[1], memory.attention, scores)
