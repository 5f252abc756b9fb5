"""One decoder step over a key-value cache, for several hypotheses per dialogue."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.devices.precision import activation_type
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.generator import Memory, Params
from glhg_jax.model.ops.attention import Heads, attention, split_heads
from glhg_jax.model.ops.linear import for_few_rows
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.stepper import Position, Stepper, Tokens, pick
from glhg_jax.model.transformer.layers import Hidden, Layer
from glhg_jax.model.transformer.network import Transformer

# Keys are kept transposed, as the product with a query takes them.
KeysAndValues = tuple[Float[Array, "rows heads head_width slots"], Heads]


class State(NamedTuple):
    """A sample has a row of the cache to itself. A dialogue's beams share one, and write side by side at each step.

    So the cache is never reordered. `ancestry` names, for each beam and step, the beam whose entry is its own past.
    """

    cache: list[KeysAndValues]
    ancestry: Int[Array, "batch beams steps"] | None


class DecoderWeights(NamedTuple):
    """Each layer apart, and the output projection, which in float32 is the embedding itself and is not copied."""

    layers: list[Params]
    vocabulary: Array | None


def _kernels(change: Callable[[Array], Array], params: Params) -> Params:
    return jax.tree.map_with_path(lambda path, x: change(x) if path[-1].key == "kernel" else x, params)


def decoder_weights(params: Params, shape: Architecture, dtype: DTypeLike) -> DecoderWeights:
    """A transformer's parameters in the type and layout that a step reads fastest."""

    def laid_out(kernel: Array) -> Array:
        return for_few_rows(kernel.astype(dtype))

    stacked, embedding = _kernels(laid_out, params["decoder"]["layers"]), params["embedding"]
    layers = [jax.tree.map(itemgetter(index), stacked) for index in range(shape.decoder_layers)]
    return DecoderWeights(layers, None if embedding.dtype == dtype else laid_out(embedding.T))


def _visible_slots(state: State, position: Position) -> tuple[Bool[Array, "#rows #queries slots"], Array | None]:
    """Which slots of its row each hypothesis attends to, and the ancestry with this step in it."""
    if state.ancestry is None:
        steps = state.cache[0][1].shape[2]
        return (jnp.arange(steps) <= position)[None, None], None
    batch, beams, steps = state.ancestry.shape
    own = jnp.arange(beams)
    ancestry = jnp.where(jnp.arange(steps) == position, own[:, None], state.ancestry)
    # Slot `step * beams + beam` holds what that beam wrote at that step.
    return (ancestry[..., None] == own).reshape(batch, beams, steps * beams), ancestry


class CachedStepper(Stepper):
    """The memory's keys and values are projected once per dialogue, whose hypotheses are their queries."""

    def __init__(
        self, backbone: Transformer, params: Params, weights: DecoderWeights, memory: Memory, packing: Packing
    ) -> None:
        self._backbone, self._variables, self._layers = backbone, {"params": params}, weights.layers
        self._vocabulary = params["embedding"] if weights.vocabulary is None else weights.vocabulary
        self._layer = Layer(backbone.architecture, True, backbone.dtype, parent=None)
        self._memory_mask, nodes = memory.real[:, None], packing.pack(memory.nodes)
        memories = [self._apply(layer, nodes, packing, method="cross_keys_and_values") for layer in self._layers]
        # Without the barrier the compiler moves this transpose into the loop.
        self._memories = jax.lax.optimization_barrier([(key.mT, value) for key, value in memories])

    def _apply(self, layer: Params, *args: Any, method: str | None = None) -> Any:
        # A transpose here costs nothing: the compiler folds it into the product.
        return self._layer.apply({"params": _kernels(for_few_rows, layer)}, *args, method=method)

    def start(self, hypotheses: int, steps: int, *, forks: bool) -> State:
        shape, batch = self._backbone.architecture, len(self._memory_mask)
        rows, slots = (batch, hypotheses * steps) if forks else (batch * hypotheses, steps)
        heads, dtype = shape.decoder_heads, activation_type(self._backbone.dtype)
        values = jnp.zeros((rows, heads, slots, shape.width // heads), dtype)
        ancestry = jnp.full((batch, hypotheses, steps), -1) if forks else None
        return State([(values.mT, values) for _ in self._layers], ancestry)

    def follow(self, state: State, parents: Int[Array, "batch hypotheses"]) -> State:
        assert state.ancestry is not None
        return state._replace(ancestry=pick(state.ancestry, parents))

    def step(self, state: State, tokens: Tokens, position: Position) -> tuple[Array, State]:
        return self.step_live(state, tokens, position, Packing(tokens.shape, None, None))

    def step_live(self, state: State, tokens: Tokens, position: Position, live: Packing) -> tuple[Array, State]:
        heads, updated = self._backbone.architecture.decoder_heads, []
        visible, ancestry = _visible_slots(state, position)
        x: Any = self._backbone.apply(self._variables, live.pack(tokens), position, method="before_layers")
        for layer, past, memory in zip(self._layers, state.cache, self._memories, strict=True):

            def self_attention(fused: Hidden, past: KeysAndValues = past) -> Hidden:
                by_cache_row = live.unpack(fused).reshape(len(past[0]), -1, fused.shape[-1])
                query, key, value = split_heads(by_cache_row, heads, 3)
                slot = position * by_cache_row.shape[1]
                keys = jax.lax.dynamic_update_slice_in_dim(past[0], key.mT, slot, 3)
                values = jax.lax.dynamic_update_slice_in_dim(past[1], value, slot, 2)
                updated.append((keys, values))
                return live.pack(attention(query, keys.mT, values, visible).reshape(*tokens.shape, -1))

            def cross_attention(projected: Hidden, memory: KeysAndValues = memory) -> Hidden:
                (query,), (keys, values) = split_heads(live.unpack(projected), heads), memory
                return live.pack(attention(query, keys.mT, values, self._memory_mask))

            x = self._apply(layer, x, self_attention, cross_attention)
        logits: Any = self._backbone.apply(self._variables, x, for_few_rows(self._vocabulary), method="after_layers")
        return logits, State(updated, ancestry)
