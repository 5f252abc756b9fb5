"""Attention, and the one transformer layer that the encoder, the decoder and cached decoding share."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from glhg_jax.model.architecture import Architecture
from glhg_jax.model.linear import dense, initial_weights, product
from glhg_jax.model.noise import Seeds, branch, dropout
from glhg_jax.model.packing import Packing

Heads = Float[Array, "batch heads length head_width"]
Hidden = Float[Array, "rows slots width"]
# Finite, so that a row with nothing to attend to gives numbers and not NaN.
MASKED = -1e9
Norm = partial(nn.LayerNorm, epsilon=1e-5)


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


@partial(jax.checkpoint, static_argnums=0, prevent_cse=False)
def _activate(shape: Architecture, x: Hidden, seeds: Seeds) -> Hidden:
    """Recomputed for the gradient, which is cheaper than storing the widest activations several times over."""
    wide = x.astype(jnp.float32)
    wide = jax.nn.relu(wide) if shape.activation == "relu" else 0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))
    return dropout(wide, shape.activation_dropout, seeds).astype(x.dtype)


class Layer(nn.Module):
    """The caller supplies the attention patterns: `attend` takes the fused query, key and value, `recall` a query."""

    architecture: Architecture
    decoder: bool
    dtype: DTypeLike

    def setup(self) -> None:
        shape, linear = self.architecture, partial(dense, dtype=self.dtype, kernel_init=initial_weights)
        self.self_qkv, self.self_out, self.self_norm = linear(3 * shape.width), linear(shape.width), Norm()
        if self.decoder:
            self.cross_q, self.cross_kv = linear(shape.width), linear(2 * shape.width)
            self.cross_out, self.cross_norm = linear(shape.width), Norm()
        self.ffn_in = linear(shape.decoder_hidden if self.decoder else shape.encoder_hidden)
        self.ffn_out, self.ffn_norm = linear(shape.width), Norm()

    def remember(self, memory: Hidden, packing: Packing) -> list[Heads]:
        """Cross-attention's keys and values, from the packed memory."""
        return split_heads(packing.unpack(self.cross_kv(memory)), self.architecture.decoder_heads, 2)

    def __call__(
        self,
        x: Hidden,
        attend: Callable[[Hidden], Hidden],
        recall: Callable[[Hidden], Hidden] | None = None,
        seeds: Seeds = None,
    ) -> Hidden:
        shape = self.architecture

        def residual(x: Hidden, norm: nn.Module, block: Callable[[Hidden], Hidden], salt: int) -> Hidden:
            x += dropout(block(norm(x) if shape.pre_norm else x), shape.dropout, branch(seeds, salt))
            return x if shape.pre_norm else norm(x)

        def feed_forward(x: Hidden) -> Hidden:
            return self.ffn_out(_activate(shape, self.ffn_in(x), branch(seeds, 0)))

        x = residual(x, self.self_norm, lambda x: self.self_out(attend(self.self_qkv(x))), 1)
        if recall:
            x = residual(x, self.cross_norm, lambda x: self.cross_out(recall(self.cross_q(x))), 2)
        return residual(x, self.ffn_norm, feed_forward, 3)
