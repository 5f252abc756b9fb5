"""Multi-head dot-product attention."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from glhg_jax.model.ops.dropout import Seeds, dropout
from glhg_jax.model.ops.linear import product

Heads = Float[Array, "batch heads length head_width"]
# Finite, so that a row with nothing to attend to gives numbers and not NaN.
MASKED = -1e9


def split_heads(x: Float[Array, "batch length fused"], heads: int, parts: int = 1) -> list[Heads]:
    """Takes a fused projection apart."""
    x = x.reshape(*x.shape[:2], parts, heads, -1)
    return [x[:, :, part].swapaxes(1, 2) for part in range(parts)]


def attention(
    query: Heads,
    key: Heads,
    value: Heads,
    visible: Bool[Array, "#batch #queries keys"],
    rate: float = 0.0,
    seeds: Seeds = None,
) -> Float[Array, "batch queries width"]:
    scores = product(query * query.shape[-1] ** -0.5, key, key.dtype, transpose=True, wide=True)
    scores += jnp.where(visible, 0.0, MASKED)[:, None]
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    # Dividing after the product touches far fewer numbers than normalising the weights.
    mixed = product(dropout(weights, rate, seeds), value, value.dtype)
    mixed = (mixed / weights.sum(-1, keepdims=True)).astype(value.dtype)
    return mixed.swapaxes(1, 2).reshape(query.shape[0], query.shape[2], -1)
