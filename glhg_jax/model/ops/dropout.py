"""Dropout from a counter-based hash.

Each mask bit follows from its example's seed and its own coordinates. So the masks are the same on any mesh and under
any packing or gradient accumulation, and cost a few integer operations that XLA fuses with neighbouring ones.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, UInt32

Seeds = UInt32[Array, "..."] | None


def mix(seeds: ArrayLike, salt: ArrayLike) -> UInt32[Array, "..."]:
    """A step along a Weyl sequence, then MurmurHash3's finaliser."""
    bits = jnp.asarray(seeds).astype(jnp.uint32) + (jnp.asarray(salt).astype(jnp.uint32) + 1) * np.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def branch(seeds: Seeds, salt: ArrayLike) -> Seeds:
    """Independent seeds per `salt`, as `jax.random.fold_in` gives for keys. None (no dropout) stays None."""
    return None if seeds is None else mix(seeds, salt)


def dropout(x: Float[Array, "..."], rate: float, seeds: Seeds) -> Float[Array, "..."]:
    """`seeds` has the shape of the leading axes of `x`, and is hashed with the index along each further axis."""
    if seeds is None or not rate:
        return x
    for size in x.shape[seeds.ndim :]:
        seeds = mix(seeds[..., None], jnp.arange(size))
    return jnp.where(seeds >= np.uint32(rate * 2**32), x * (1 / (1 - rate)), 0)
