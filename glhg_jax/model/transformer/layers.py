"""The one transformer layer that the encoder, the decoder and cached decoding share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from glhg_jax.model.architecture import Architecture
from glhg_jax.model.ops.attention import Heads, split_heads
from glhg_jax.model.ops.dropout import Seeds, branch, dropout
from glhg_jax.model.ops.linear import dense, initial_weights
from glhg_jax.model.ops.packing import Packing

Hidden = Float[Array, "rows slots width"]


def norm_layer(shape: Architecture) -> nn.Module:
    return (nn.RMSNorm if shape.family == "llama" else nn.LayerNorm)(epsilon=shape.norm_epsilon)


def _gated_silu(x: Hidden) -> Hidden:
    gate, value = jnp.split(x, 2, -1)
    return jax.nn.silu(gate) * value


ACTIVATIONS: dict[str, Callable[[Hidden], Hidden]] = {
    "relu": jax.nn.relu,
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "swiglu": _gated_silu,
}


@partial(jax.checkpoint, static_argnums=0, prevent_cse=False)
def _activate(shape: Architecture, x: Hidden, seeds: Seeds) -> Hidden:
    """Recomputed for the gradient, which is cheaper than storing the widest activations several times over."""
    wide = ACTIVATIONS[shape.activation](x.astype(jnp.float32))
    return dropout(wide, shape.activation_dropout, seeds).astype(x.dtype)


def _rotated(x: Heads, positions: Int[Array, "rows slots"], frequencies: tuple[float, ...]) -> Heads:
    """Rotary positions. As in transformers, a dimension of a head's first half turns with its like in the second."""
    angles = positions[:, None, :, None] * np.array(frequencies, np.float32)
    (first, second), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1).astype(x.dtype)


def decoder_heads(shape: Architecture, fused: Hidden, positions: Int[Array, "rows slots"]) -> list[Heads]:
    """The query, key and value of the decoder's self-attention."""
    if shape.cached_heads == shape.decoder_heads:
        query, key, value = split_heads(fused, shape.decoder_heads, 3)
    else:
        (query,) = split_heads(fused[..., : shape.width], shape.decoder_heads)
        key, value = split_heads(fused[..., shape.width :], shape.cached_heads, 2)
    if shape.rotary:
        query, key = (_rotated(x, positions, shape.rotary) for x in (query, key))
    return [query, key, value]


class Layer(nn.Module):
    """The caller supplies both attentions: `self_attention` takes the fused query, key and value, the other a query."""

    architecture: Architecture
    decoder: bool
    dtype: DTypeLike

    def setup(self) -> None:
        shape, width = self.architecture, self.architecture.width
        options: dict[str, Any] = {"rank": shape.adapter_rank, "scale": shape.adapter_scale}
        options |= {"use_bias": shape.family != "llama", "kernel_init": initial_weights}

        def linear(features: int) -> nn.Module:
            return dense(features, self.dtype, **options)

        self.self_qkv = linear(width + 2 * (shape.cached_heads * shape.head_width if self.decoder else width))
        self.self_out, self.self_norm = linear(width), norm_layer(shape)
        if self.decoder and not shape.decoder_only:
            self.cross_q, self.cross_kv = linear(width), linear(2 * width)
            self.cross_out, self.cross_norm = linear(width), norm_layer(shape)
        hidden = shape.decoder_hidden if self.decoder else shape.encoder_hidden
        self.ffn_in = linear(2 * hidden if shape.activation == "swiglu" else hidden)
        self.ffn_out, self.ffn_norm = linear(width), norm_layer(shape)

    def cross_keys_and_values(self, memory: Hidden, packing: Packing) -> list[Heads]:
        """From the packed memory."""
        return split_heads(packing.unpack(self.cross_kv(memory)), self.architecture.decoder_heads, 2)

    def __call__(
        self,
        x: Hidden,
        self_attention: Callable[[Hidden], Hidden],
        cross_attention: Callable[[Hidden], Hidden] | None = None,
        seeds: Seeds = None,
    ) -> Hidden:
        shape = self.architecture

        def residual(x: Hidden, norm: nn.Module, block: Callable[[Hidden], Hidden], salt: int) -> Hidden:
            x += dropout(block(norm(x) if shape.pre_norm else x), shape.dropout, branch(seeds, salt))
            return x if shape.pre_norm else norm(x)

        def feed_forward(x: Hidden) -> Hidden:
            return self.ffn_out(_activate(shape, self.ffn_in(x), branch(seeds, 0)))

        x = residual(x, self.self_norm, lambda x: self.self_out(self_attention(self.self_qkv(x))), 1)
        if cross_attention:
            x = residual(x, self.cross_norm, lambda x: self.cross_out(cross_attention(self.cross_q(x))), 2)
        return residual(x, self.ffn_norm, feed_forward, 3)
