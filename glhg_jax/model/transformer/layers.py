"""The one transformer layer that the encoder, the decoder and cached decoding share."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from glhg_jax.model.architecture import Architecture
from glhg_jax.model.ops.attention import Heads, split_heads
from glhg_jax.model.ops.dropout import Seeds, branch, dropout
from glhg_jax.model.ops.linear import dense, initial_weights
from glhg_jax.model.ops.packing import Packing

Hidden = Float[Array, "rows slots width"]
Norm = partial(nn.LayerNorm, epsilon=1e-5)


@partial(jax.checkpoint, static_argnums=0, prevent_cse=False)
def _activate(shape: Architecture, x: Hidden, seeds: Seeds) -> Hidden:
    """Recomputed for the gradient, which is cheaper than storing the widest activations several times over."""
    wide = x.astype(jnp.float32)
    wide = jax.nn.relu(wide) if shape.activation == "relu" else 0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))
    return dropout(wide, shape.activation_dropout, seeds).astype(x.dtype)


class Layer(nn.Module):
    """The caller supplies both attentions: `self_attention` takes the fused query, key and value, the other a query."""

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
