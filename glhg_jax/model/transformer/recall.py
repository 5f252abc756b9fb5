"""A decoder-only backbone's pass over one prompt, going on from where it differs from the last one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Int

from glhg_jax.data.batch import PAD
from glhg_jax.data.batches import common_start
from glhg_jax.devices.precision import activation_type
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.generator import Params
from glhg_jax.model.ops.attention import attend
from glhg_jax.model.ops.prefix_tree import PrefixTree
from glhg_jax.model.transformer.decoder_only import Pass
from glhg_jax.model.transformer.layers import Hidden, decoder_heads
from glhg_jax.model.transformer.network import Transformer
from glhg_jax.model.transformer.stepper import DecoderWeights, apply_layer

_CHUNK = 64


class Recall(NamedTuple):
    """`prompt` has the tokens of the first sequence, for which `done` holds good."""

    prompt: Int[Array, "1 slots"]
    done: Pass


def blank(shape: Architecture, slots: int, dtype: DTypeLike) -> Recall:
    heads, layers = (1, shape.cached_heads), range(shape.decoder_layers)
    keys, values = (
        jnp.zeros((*heads, shape.head_width, slots), dtype),
        jnp.zeros((*heads, slots, shape.head_width), dtype),
    )
    done = Pass(jnp.zeros((1, slots, shape.width), jnp.float32), [keys for _ in layers], [values for _ in layers])
    return Recall(jnp.full((1, slots), PAD, jnp.int32), done)


def continued(backbone: Transformer, params: Params, weights: DecoderWeights, tree: PrefixTree, last: Recall) -> Recall:
    """Computes the slots in chunks, from the first whose token `last` does not have."""
    shape, slots, variables = backbone.architecture, tree.tokens.shape[1], {"params": params}
    size, visible = min(_CHUNK, slots), tree.visible(0, slots)

    def advance(state: tuple[Array, Pass]) -> tuple[Array, Pass]:
        start, done = jnp.minimum(state[0], slots - size), state[1]
        tokens, positions, mask = (
            jax.lax.dynamic_slice_in_dim(x, start, size, 1) for x in (tree.tokens, tree.positions, visible)
        )

        def put(whole: Array, part: Array, axis: int) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(whole, part.astype(whole.dtype), start, axis)

        @jax.jit  # Traced once for all the layers.
        def run(layer: Params, x: Hidden, keys: Array, values: Array) -> tuple[Hidden, Array, Array]:
            def self_attention(fused: Hidden) -> Hidden:
                nonlocal keys, values
                query, key, value = decoder_heads(shape, fused, positions)
                keys, values = put(keys, key.mT, 3), put(values, value, 2)
                return attend(query, keys.mT, values, mask).output(activation_type(backbone.dtype))

            return apply_layer(backbone, layer, x, self_attention), keys, values

        x: Any = backbone.apply(variables, tokens, positions, method="before_layers")
        keys, values = list(done.keys), list(done.values)
        for index, layer in enumerate(weights.layers):
            x, keys[index], values[index] = run(layer, x, keys[index], values[index])
        x = backbone.apply(variables, x, method="after_layers")
        return start + size, Pass(put(done.states, x, 1), keys, values)

    prompt = jnp.where((tree.first == 0) & (jnp.arange(slots) < tree.used[0]), tree.tokens, PAD)
    known = common_start(last.prompt, prompt).sum()
    return Recall(prompt, jax.lax.while_loop(lambda state: state[0] < tree.used[0], advance, (known, last.done))[1])
