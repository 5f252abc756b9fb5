"""Max pooling over tokens."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from glhg_jax.model.ops.attention import MASKED


def max_pool(
    states: Float[Array, "batch length width"], members: Bool[Array, "batch groups length"]
) -> tuple[Float[Array, "batch groups width"], Bool[Array, "batch groups"]]:
    """One state for each group of tokens, and whether the group has any. An empty group's state is zero."""
    present, states = members.any(2), states[:, None]
    if not members.shape[2]:
        return jnp.zeros((*present.shape, states.shape[-1]), states.dtype), present
    # Not max(): its gradient finds the winner by equality, and loses it if the compiler rounds a recomputed copy apart.
    winner = jnp.where(members[..., None], states, MASKED).argmax(2, keepdims=True)
    chosen = (jnp.arange(members.shape[2])[:, None] == winner) & present[..., None, None]
    return jnp.where(chosen, states, 0).sum(2), present
