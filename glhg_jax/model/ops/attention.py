"""Multi-head dot-product attention."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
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


class Attended(NamedTuple):
    """Attention before its division by the weights' `total`. Each weight is exp(score - peak)."""

    mixed: Heads
    total: Float[Array, "batch heads length 1"]
    peak: Float[Array, "batch heads length 1"]

    def plus(self, other: "Attended") -> "Attended":
        """As if one softmax had run over the keys of both."""
        peak = jnp.maximum(self.peak, other.peak)
        ours, theirs = jnp.exp(self.peak - peak), jnp.exp(other.peak - peak)
        return Attended(ours * self.mixed + theirs * other.mixed, ours * self.total + theirs * other.total, peak)

    def output(self, dtype: DTypeLike) -> Float[Array, "batch length width"]:
        # Dividing after the product touches far fewer numbers than normalising the weights.
        mixed = (self.mixed / self.total).astype(dtype).swapaxes(1, 2)
        return mixed.reshape(*mixed.shape[:2], -1)


def attend(
    query: Heads,
    key: Heads,
    value: Heads,
    visible: Bool[Array, "#batch #queries keys"],
    rate: float = 0.0,
    seeds: Seeds = None,
) -> Attended:
    """Query heads that share a key head become further queries of that head."""
    (batch, heads, queries, width), shared = query.shape, key.shape[1]
    query = query.reshape(batch, shared, -1, width)
    scores = product(query * width**-0.5, key, key.dtype, transpose=True, wide=True)
    scores = scores.reshape(batch, heads, queries, -1) + jnp.where(visible, 0.0, MASKED)[:, None]
    peak = jax.lax.stop_gradient(scores.max(-1, keepdims=True))
    weights = jnp.exp(scores - peak)
    mixed = product(dropout(weights, rate, seeds).reshape(*query.shape[:3], -1), value, value.dtype)
    return Attended(mixed.reshape(batch, heads, queries, -1), weights.sum(-1, keepdims=True), peak)


def attention(
    query: Heads,
    key: Heads,
    value: Heads,
    visible: Bool[Array, "#batch #queries keys"],
    rate: float = 0.0,
    seeds: Seeds = None,
) -> Float[Array, "batch queries width"]:
    return attend(query, key, value, visible, rate, seeds).output(value.dtype)
