"""One decoder step over a key-value cache, for several hypotheses of each dialogue."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.model.glhg import Glhg, Memory, Params
from glhg_jax.model.layers import Heads, Hidden, Layer, attention, split_heads
from glhg_jax.model.linear import for_few_rows
from glhg_jax.model.packing import Packing
from glhg_jax.model.precision import activation_type
from glhg_jax.model.transformer import Transformer

# Keys are kept transposed, as the product with a query takes them.
KeysAndValues = tuple[Float[Array, "rows heads head_width slots"], Heads]
Cache = list[KeysAndValues]


def _kernels(change: Callable[[Array], Array], params: Params) -> Params:
    return jax.tree.map_with_path(lambda path, x: change(x) if path[-1].key == "kernel" else x, params)


class DecoderWeights(NamedTuple):
    """Each layer apart, and the output projection, which in float32 is the embedding itself and is not copied."""

    layers: list[Params]
    vocabulary: Array | None


def decoder_weights(model: Glhg, params: Params) -> DecoderWeights:
    """In the type and layout that a step reads fastest. A caller that decodes more than once keeps the result."""

    def laid_out(kernel: Array) -> Array:
        return for_few_rows(kernel.astype(model.dtype))

    stacked, embedding = _kernels(laid_out, params["backbone"]["decoder"]["layers"]), params["backbone"]["embedding"]
    layers = [jax.tree.map(itemgetter(index), stacked) for index in range(model.architecture.decoder_layers)]
    return DecoderWeights(layers, None if embedding.dtype == model.dtype else laid_out(embedding.T))


class CachedDecoder:
    """Built inside a jitted function, before its loop, so that the memory is projected once.

    The memory's keys and values are kept once a dialogue: its hypotheses are that dialogue's queries.
    """

    def __init__(
        self, model: Glhg, params: Params, weights: DecoderWeights, memory: Memory, capacity: int | None = None
    ) -> None:
        shape = self._shape = model.architecture
        layers, vocabulary = weights
        self._vocabulary = params["backbone"]["embedding"] if vocabulary is None else vocabulary
        self._dtype, self._memory_mask, self._layers = activation_type(model.dtype), memory.real[:, None], layers
        self.mesh = model.mesh
        self._ends, self._layer = Transformer(shape, model.dtype), Layer(shape, True, model.dtype)
        self._variables = {"params": params["backbone"]}
        packing = Packing.of(memory.real, capacity, model.mesh)
        nodes = packing.pack(memory.nodes)
        memories = [self._apply(layer, nodes, packing, method="remember") for layer in layers]
        # Without the barrier the compiler moves this transpose into the loop.
        self._memories = jax.lax.optimization_barrier([(key.mT, value) for key, value in memories])

    def _apply(self, layer: Params, *args: Any, method: str | None = None) -> Any:
        # A transpose here costs nothing: the compiler folds it into the product.
        return self._layer.apply({"params": _kernels(for_few_rows, layer)}, *args, method=method)

    def empty_cache(self, rows: int, slots: int) -> Cache:
        heads = self._shape.decoder_heads
        values = jnp.zeros((rows, heads, slots, self._shape.width // heads), self._dtype)
        return [(values.mT, values) for _ in self._layers]

    def __call__(
        self,
        tokens: Int[Array, "batch hypotheses"],
        position: Int[Array, ""],
        cache: Cache,
        visible: Bool[Array, "#rows #queries slots"],
        packing: Packing | None = None,
    ) -> tuple[Float[Array, "batch hypotheses vocab"], Cache]:
        """The next token's log-probabilities. With `packing`, those of its hypotheses alone, and packed.

        The hypotheses are divided evenly among the cache's rows. Those of one row append side by side, and `visible`
        says which slots hold each one's own past. So beams share a row and are never reordered.
        """
        heads, updated = self._shape.decoder_heads, []
        live = packing or Packing(tokens.shape, None, None)
        x: Any = self._ends.apply(self._variables, live.pack(tokens), position, method="before_layers")
        for layer, past, memory in zip(self._layers, cache, self._memories, strict=True):

            def attend(fused: Hidden, past: KeysAndValues = past) -> Hidden:
                query, key, value = split_heads(live.unpack(fused).reshape(len(past[0]), -1, fused.shape[-1]), heads, 3)
                slot = position * query.shape[2]
                keys = jax.lax.dynamic_update_slice_in_dim(past[0], key.mT, slot, 3)
                values = jax.lax.dynamic_update_slice_in_dim(past[1], value, slot, 2)
                updated.append((keys, values))
                return live.pack(attention(query, keys.mT, values, visible).reshape(*tokens.shape, -1))

            def recall(projected: Hidden, memory: KeysAndValues = memory) -> Hidden:
                (query,), (keys, values) = split_heads(live.unpack(projected), heads), memory
                return live.pack(attention(query, keys.mT, values, self._memory_mask))

            x = self._apply(layer, x, attend, recall)
        logits: Any = self._ends.apply(self._variables, x, for_few_rows(self._vocabulary), method="after_layers")
        return jax.nn.log_softmax(logits), updated
