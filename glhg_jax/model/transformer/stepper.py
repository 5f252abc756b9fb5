"""One decoder step over a key-value cache, for several hypotheses per dialogue."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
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
from glhg_jax.model.ops.linear import Quantised, adapter_weight, for_few_rows
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.stepper import Position, Stepper, Tokens, pick
from glhg_jax.model.transformer.layers import Hidden, Layer, decoder_heads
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
    vocabulary: Array | Quantised | None


def _kernels(change: Callable[[Any], Any], layer: Params) -> Params:
    return {name: x | {"kernel": change(x["kernel"])} if "kernel" in x else x for name, x in layer.items()}


def _output_embedding(params: Params) -> Array:
    return params["output" if "output" in params else "embedding"]


def _merged(module: Params, shape: Architecture) -> Params:
    """A layer's parameters, with its adapter added into its kernel."""
    if "adapter_up" not in module:
        return module
    change = adapter_weight(shape.adapter_rank, shape.adapter_scale) * module["adapter_down"] @ module["adapter_up"]
    return {name: x for name, x in module.items() if not name.startswith("adapter")} | {
        "kernel": module["kernel"] + change
    }


def _laid_out(kernel: Array, dtype: DTypeLike, int8: bool) -> Array | Quantised:
    return Quantised.of(kernel) if int8 else for_few_rows(kernel.astype(dtype))


@partial(jax.jit, static_argnums=(2, 3, 4))
def _layer_weights(layers: Params, index: int, shape: Architecture, dtype: DTypeLike, int8: bool) -> Params:
    modules = {name: _merged(jax.tree.map(itemgetter(index), module), shape) for name, module in layers.items()}
    return _kernels(lambda kernel: _laid_out(kernel, dtype, int8), modules)


@partial(jax.jit, static_argnums=(1, 2))
def _vocabulary(output: Array, dtype: DTypeLike, int8: bool) -> Array | Quantised:
    return _laid_out(output.T, dtype, int8)


def decoder_weights(params: Params, shape: Architecture, dtype: DTypeLike, int8: bool) -> DecoderWeights:
    """In the type and layout that a step reads fastest. They are made a layer at a time, to save memory."""
    layers, output = params["decoder"]["layers"], _output_embedding(params)
    return DecoderWeights(
        [_layer_weights(layers, index, shape, dtype, int8) for index in range(shape.decoder_layers)],
        None if output.dtype == dtype == jnp.float32 and not int8 else _vocabulary(output, dtype, int8),
    )


def apply_layer(backbone: Transformer, weights: Params, *args: Any, method: str | None = None) -> Any:
    """With one layer of `DecoderWeights`. A transpose here costs nothing: the compiler folds it into the product."""
    layer = Layer(dataclasses.replace(backbone.architecture, adapter_rank=0), True, backbone.dtype, parent=None)
    return layer.apply({"params": _kernels(for_few_rows, weights)}, *args, method=method)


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
    """The cache of the reply's own tokens. A subclass adds what the layers read of the dialogue."""

    def __init__(self, backbone: Transformer, params: Params, weights: DecoderWeights, batch: int) -> None:
        self._backbone, self._variables, self._layers = backbone, {"params": params}, weights.layers
        output = _output_embedding(params)
        self._vocabulary, self._batch = (
            for_few_rows(output if weights.vocabulary is None else weights.vocabulary),
            batch,
        )

    def _positions(self, position: Position, tokens: Tokens) -> Tokens:
        return jnp.broadcast_to(position, tokens.shape)

    def _self_attention(self, query: Heads, past: KeysAndValues, visible: Array, context: Any) -> Hidden:
        return attention(query, past[0].mT, past[1], visible)

    def _cross_attention(self, live: Packing, context: Any) -> Callable[[Hidden], Hidden] | None:
        return None

    def _contexts(self) -> list[Any]:
        """What each layer reads of the dialogue."""
        raise NotImplementedError

    def _through(self, layers: Sequence[Callable[[Hidden], Hidden]], x: Hidden, live: Packing) -> Hidden:
        """Each layer is to be applied once."""
        for layer in layers:
            x = layer(x)
        return x

    def _logits(self, states: Hidden, position: Position, live: Packing) -> Any:
        return self._backbone.apply(self._variables, states, self._vocabulary, method="logits")

    def start(self, hypotheses: int, steps: int, *, forks: bool) -> State:
        shape, batch = self._backbone.architecture, self._batch
        rows, slots = (batch, hypotheses * steps) if forks else (batch * hypotheses, steps)
        values = jnp.zeros((rows, shape.cached_heads, slots, shape.head_width), activation_type(self._backbone.dtype))
        ancestry = jnp.full((batch, hypotheses, steps), -1) if forks else None
        return State([(values.mT, values) for _ in self._layers], ancestry)

    def follow(self, state: State, parents: Int[Array, "batch hypotheses"]) -> State:
        assert state.ancestry is not None
        return state._replace(ancestry=pick(state.ancestry, parents))

    def step(self, state: State, tokens: Tokens, position: Position) -> tuple[Array, State]:
        return self.step_live(state, tokens, position, Packing(tokens.shape, None, None))

    def step_live(self, state: State, tokens: Tokens, position: Position, live: Packing) -> tuple[Array, State]:
        visible, ancestry = _visible_slots(state, position)
        positions = self._positions(position, tokens)

        @jax.jit  # Traced once for all the layers.
        def run(layer: Params, x: Hidden, past: KeysAndValues, context: Any) -> tuple[Hidden, KeysAndValues]:
            def self_attention(fused: Hidden) -> Hidden:
                nonlocal past
                by_cache_row = live.unpack(fused).reshape(len(past[0]), -1, fused.shape[-1])
                query, key, value = decoder_heads(
                    self._backbone.architecture, by_cache_row, positions.reshape(by_cache_row.shape[:2])
                )
                slot = position * by_cache_row.shape[1]
                past = (
                    jax.lax.dynamic_update_slice_in_dim(past[0], key.mT, slot, 3),
                    jax.lax.dynamic_update_slice_in_dim(past[1], value, slot, 2),
                )
                return live.pack(self._self_attention(query, past, visible, context).reshape(*tokens.shape, -1))

            x = apply_layer(self._backbone, layer, x, self_attention, self._cross_attention(live, context))
            return x, past

        x: Any = self._backbone.apply(self._variables, live.pack(tokens), live.pack(positions), method="before_layers")
        updated, contexts = list(state.cache), self._contexts()

        def layer(index: int, x: Hidden) -> Hidden:
            x, updated[index] = run(self._layers[index], x, updated[index], contexts[index])
            return x

        x = self._through([partial(layer, index) for index in range(len(updated))], x, live)
        states: Any = self._backbone.apply(self._variables, x, method="after_layers")
        return self._logits(states, position, live), State(updated, ancestry)


class CrossAttentionStepper(CachedStepper):
    """The memory's keys and values are projected once per dialogue, whose hypotheses are their queries."""

    def __init__(
        self, backbone: Transformer, params: Params, weights: DecoderWeights, memory: Memory, packing: Packing
    ) -> None:
        super().__init__(backbone, params, weights, len(memory.real))
        self._memory, nodes = memory, packing.pack(memory.nodes)
        memories = [
            apply_layer(backbone, layer, nodes, packing, method="cross_keys_and_values") for layer in self._layers
        ]
        # Without the barrier the compiler moves this transpose into the loop.
        self._memories = jax.lax.optimization_barrier([(key.mT, value) for key, value in memories])

    def _contexts(self) -> list[KeysAndValues]:
        return self._memories

    def _cross_attention(self, live: Packing, context: KeysAndValues) -> Callable[[Hidden], Hidden]:
        def cross_attention(projected: Hidden) -> Hidden:
            (query,) = split_heads(live.unpack(projected), self._backbone.architecture.decoder_heads)
            return live.pack(attention(query, context[0].mT, context[1], self._memory.real[:, None]))

        return cross_attention
