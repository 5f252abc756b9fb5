"""One transformer for every family, with or without an encoder. Layers are stacked and scanned, to compile once."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.data.batch import PAD
from glhg_jax.devices.precision import activation_type
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.ops.attention import attention, split_heads
from glhg_jax.model.ops.dropout import Seeds, branch, dropout, mix
from glhg_jax.model.ops.linear import initial_weights, product
from glhg_jax.model.ops.packing import Packing, by_rows
from glhg_jax.model.transformer.layers import Hidden, Layer, norm_layer

Tokens = Int[Array, "batch length"]
# Applies a layer, given its input, a seed per token and a seed per example. Gives its output, and anything to keep.
LayerCall = Callable[[Layer, Hidden, Seeds, Seeds], tuple[Hidden, Any]]
# Changes the first layer's input, given what a `LayerCall` needs to apply layers of its own.
BeforeLayers = Callable[[Hidden, LayerCall, Seeds, Seeds], Hidden]


class Stack(nn.Module):
    """The encoder or the decoder. Its own layer norm follows the embeddings, or in a pre-norm model the last layer."""

    architecture: Architecture
    decoder: bool
    dtype: DTypeLike
    remat: bool

    def setup(self) -> None:
        shape = self.architecture
        if not shape.rotary:
            self.positions = self.param("positions", initial_weights, (shape.positions, shape.width))
        self.layers = Layer(shape, self.decoder, self.dtype)
        self.norm = norm_layer(shape)

    def enter(self, words: Hidden, positions: Int[Array, "..."]) -> Hidden:
        """The first layer's input: token and position embeddings, normalised where the model's family does that."""
        shape = self.architecture
        words = words.astype(jnp.float32) * (shape.width**0.5 if shape.scale_embedding else 1.0)
        if shape.rotary:
            return words
        if shape.pre_norm:
            return words + self.positions[positions]
        if self.decoder and shape.family == "blenderbot-small":
            return self.norm(words) + self.positions[positions]
        return self.norm(words + self.positions[positions])

    def leave(self, x: Hidden) -> Hidden:
        return self.norm(x) if self.architecture.pre_norm else x

    def __call__(
        self,
        words: Hidden,
        positions: Tokens,
        packing: Packing,
        call: LayerCall,
        seeds: Seeds,
        before: BeforeLayers | None = None,
    ) -> tuple[Hidden, Any]:
        """The last states, and what each layer's call kept, stacked."""
        depth = self.architecture.decoder_layers if self.decoder else self.architecture.encoder_layers
        # Dropout seeds are per token, so packing does not change the masks. Layers use the salts below `depth`.
        columns = jnp.arange(positions.shape[1])
        token_seeds = None if seeds is None else packing.pack(mix(mix(seeds, depth)[:, None], columns))

        def apply(layer: Layer, x: Hidden, index: Array) -> tuple[Hidden, Any]:
            x, kept = call(layer, x, branch(token_seeds, index), branch(seeds, index))
            return by_rows(x, packing.mesh), kept

        scan = nn.scan(
            nn.remat(apply, prevent_cse=False) if self.remat else apply,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            check_constancy_invariants=False,
        )
        x = dropout(self.enter(words, packing.pack(positions)), self.architecture.dropout, branch(token_seeds, depth))
        if before:
            x = before(x, call, branch(token_seeds, depth + 1), branch(seeds, depth + 1))
        x, kept = scan(self.layers, by_rows(x, packing.mesh), jnp.arange(depth))
        return self.leave(x), kept


class Transformer(nn.Module):
    architecture: Architecture
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    mesh: Mesh | None = None

    def setup(self) -> None:
        shape = self.architecture
        self.embedding = self.param("embedding", initial_weights, (shape.vocab_size, shape.width))
        if not shape.tied:
            self.output = self.param("output", initial_weights, (shape.vocab_size, shape.width))
        if self._adapts_tokens:
            self.adapter_tokens = self.param(
                "adapter_tokens", nn.initializers.zeros, (2, shape.new_tokens, shape.width)
            )
        if not shape.decoder_only:
            self.logits_bias = self.param("logits_bias", nn.initializers.zeros, (shape.vocab_size,))
            self.encoder = Stack(shape, False, self.dtype, self.remat)
        self.decoder = Stack(shape, True, self.dtype, self.remat)

    @property
    def _adapts_tokens(self) -> bool:
        """Under an adapter the embedding is frozen, so new tokens learn an addition to its input and output rows."""
        return bool(self.architecture.adapter_rank and self.architecture.new_tokens)

    def embed(self, tokens: Tokens) -> Hidden:
        if not self._adapts_tokens:
            return self.embedding[tokens]
        new = tokens - (self.architecture.vocab_size - self.architecture.new_tokens)
        return self.embedding[tokens] + jax.nn.one_hot(new, self.architecture.new_tokens) @ self.adapter_tokens[0]

    def logits(self, states: Hidden, vocabulary: Float[Array, "width vocab"] | None = None) -> Array:
        """`vocabulary` is the output embedding, transposed, where the caller has it in a faster layout."""
        shape = self.architecture
        if vocabulary is None:
            rows = self.embedding if shape.tied else self.output
            logits = product(states, rows, self.dtype, transpose=True, wide=True)
        else:
            logits = product(states, vocabulary, self.dtype, wide=True)
        if self._adapts_tokens:
            before = shape.vocab_size - shape.new_tokens
            logits += jnp.pad(states @ self.adapter_tokens[1].T, ((0, 0), (0, 0), (before, 0)))
        return by_rows(logits if shape.decoder_only else logits + self.logits_bias, self.mesh)

    def encode(
        self, sources: Sequence[Tokens], capacity: int | None = None, seeds: Seeds = None, marks: Hidden | None = None
    ) -> list[Float[Array, "batch length width"]]:
        """Encodes several sequences in one pass. Each has its own positions and attends only to itself.

        `marks` are added to the embeddings.
        """
        shape, masks = self.architecture, [source != PAD for source in sources]
        bounds = np.cumsum([source.shape[1] for source in sources])[:-1]
        packing = Packing.of(jnp.concatenate(masks, 1), capacity, self.mesh)

        def call(layer: Layer, x: Hidden, token_seeds: Seeds, seeds: Seeds) -> tuple[Hidden, None]:
            def self_attention(fused: Hidden) -> Hidden:
                outputs = []
                for index, part in enumerate(jnp.split(packing.unpack(fused), bounds, 1)):
                    query, key, value = split_heads(part, shape.encoder_heads, 3)
                    visible = masks[index][:, None]
                    outputs.append(attention(query, key, value, visible, shape.attention_dropout, branch(seeds, index)))
                return packing.pack(jnp.concatenate(outputs, 1))

            return layer(x, self_attention, None, token_seeds), None

        words = self.embedding[packing.pack(jnp.concatenate(sources, 1).clip(0))]
        words = words if marks is None else words + packing.pack(marks)
        # Positions restart in each source, and do not count padding.
        positions = jnp.concatenate([mask.cumsum(1) - 1 for mask in masks], 1).clip(0)
        return jnp.split(packing.unpack(self.encoder(words, positions, packing, call, seeds)[0]), bounds, 1)

    def decode(
        self,
        tokens: Tokens,
        memory: Float[Array, "batch nodes width"],
        memory_mask: Bool[Array, "batch nodes"],
        packing: Packing,
        memory_capacity: int | None = None,
        seeds: Seeds = None,
        before: BeforeLayers | None = None,
    ) -> Float[Array, "rows slots vocab"]:
        """The packed next-token logits under teacher forcing."""
        heads, rate = self.architecture.decoder_heads, self.architecture.attention_dropout
        nodes = Packing.of(memory_mask, memory_capacity, self.mesh)
        memory = nodes.pack(memory.astype(activation_type(self.dtype)))
        causal = jnp.tri(tokens.shape[1], dtype=bool)[None]

        def call(layer: Layer, x: Hidden, token_seeds: Seeds, seeds: Seeds) -> tuple[Hidden, None]:
            def self_attention(fused: Hidden) -> Hidden:
                query, key, value = split_heads(packing.unpack(fused), heads, 3)
                return packing.pack(attention(query, key, value, causal, rate, branch(seeds, 0)))

            def cross_attention(projected: Hidden) -> Hidden:
                (query,) = split_heads(packing.unpack(projected), heads)
                key, value = layer.cross_keys_and_values(memory, nodes)
                return packing.pack(attention(query, key, value, memory_mask[:, None], rate, branch(seeds, 1)))

            return layer(x, self_attention, cross_attention, token_seeds), None

        words = self.embed(packing.pack(tokens.clip(0)))
        positions = jnp.broadcast_to(jnp.arange(tokens.shape[1]), tokens.shape)
        return self.logits(self.decoder(words, positions, packing, call, seeds, before)[0])

    def before_layers(self, tokens: Tokens, positions: Int[Array, "..."]) -> Hidden:
        """The first layer's input in one decoding step with a key-value cache."""
        return self.decoder.enter(self.embed(tokens), positions)

    def after_layers(self, x: Hidden) -> Hidden:
        return self.decoder.leave(x)
