"""From a batch of inputs to candidate replies, as one function to compile."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, Key

from glhg_jax.decoding.beam import beam_search
from glhg_jax.decoding.rules import Hypotheses, Rules, Settings
from glhg_jax.decoding.sampling import sample
from glhg_jax.decoding.step import CachedDecoder
from glhg_jax.model.batch import PAD, Batch
from glhg_jax.model.glhg import Glhg, Params
from glhg_jax.model.graph import Attention
from glhg_jax.model.noise import mix


def _keys(seed: ArrayLike, batch: Batch, count: int) -> Key[Array, "batch count"]:
    """Random keys that follow from the seed and each example's own tokens, wherever in a batch it stands."""
    tokens = jnp.concatenate([batch.situation, batch.intention, batch.history], 1)
    digests = mix(mix(0, jnp.arange(tokens.shape[1])), tokens).sum(1)
    root = jax.random.key(seed, impl="threefry2x32")
    return jax.vmap(lambda digest: jax.random.split(jax.random.fold_in(root, digest), count))(digests)


def search(
    params: Params,
    layers: list[Params],
    batch: Batch,
    settings: Settings,
    *,
    model: Glhg,
    rules: Rules,
    method: str,
    count: int,
    capacity: int | None = None,
) -> tuple[Hypotheses, Int[Array, " batch"], Attention | None]:
    """`count` beams or samples for each example, its predicted problem type, and the graph's attention.

    `layers` is what `decoder_layers` makes of `params`.
    """
    memory: Any = model.apply({"params": params}, batch, capacity, method="encode")
    problem_type: Any = model.apply({"params": params}, memory, method="classify")[1]
    decoder, real = CachedDecoder(model, params, layers, memory, capacity), batch.history[:, 0] != PAD
    if method == "beam":
        hypotheses = beam_search(decoder, real, count, rules, settings)
    else:
        hypotheses = sample(decoder, real, _keys(settings.seed, batch, count), rules, settings)
    return hypotheses, problem_type, memory.attention
