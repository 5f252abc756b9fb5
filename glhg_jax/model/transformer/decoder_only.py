"""A decoder-only backbone's one pass over a batch's prompts and replies, and the decoding step that continues it."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.devices.precision import activation_type
from glhg_jax.model.generator import Params
from glhg_jax.model.ops.attention import Attended, Heads, attend
from glhg_jax.model.ops.dropout import Seeds, branch
from glhg_jax.model.ops.linear import with_stored_gradient
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.ops.prefix_tree import PrefixTree
from glhg_jax.model.stepper import Position, Tokens
from glhg_jax.model.transformer.layers import Hidden, Layer, decoder_heads
from glhg_jax.model.transformer.network import Transformer
from glhg_jax.model.transformer.stepper import CachedStepper, DecoderWeights, KeysAndValues

# Queries are taken in blocks, each with only the keys up to its own end, which saves up to half of the attention.
_BLOCK, _MOST_BLOCKS = 192, 8


class Pass(NamedTuple):
    """Each slot's last state, and its key and value in every layer, stacked or as a list. The keys are transposed."""

    states: Float[Array, "groups slots width"]
    keys: Any
    values: Any


def _block_ends(slots: int) -> list[int]:
    size = max(_BLOCK, 16 * math.ceil(slots / _MOST_BLOCKS / 16))
    return [*range(size, slots - size // 2, size), slots]


def _first_slots(backbone: Transformer, tree: PrefixTree, seeds: Seeds, *, ends: list[int]) -> Pass:
    """The pass over the slots before the last of the blocks' `ends`, and zeros for the rest."""
    shape, dtype, blocks = backbone.architecture, backbone.dtype, list(pairwise([0, *ends]))
    tokens, positions = tree.tokens[:, : ends[-1]], tree.positions[:, : ends[-1]]
    masks = [tree.visible(*block) for block in blocks]

    @partial(jax.checkpoint, prevent_cse=False)  # Storing every layer's weights would take gigabytes.
    def block_attention(query: Heads, key: Heads, value: Heads, visible: Array, seeds: Seeds) -> Hidden:
        key, value = key.astype(dtype), value.astype(dtype)
        return attend(query, key, value, visible, shape.attention_dropout, seeds).output(activation_type(dtype))

    def call(layer: Layer, x: Hidden, token_seeds: Seeds, seeds: Seeds) -> tuple[Hidden, list[Heads]]:
        kept: list[Heads] = []

        def self_attention(fused: Hidden) -> Hidden:
            query, key, value = map(with_stored_gradient, decoder_heads(shape, fused, positions))
            kept.extend([key.astype(dtype), value.astype(dtype)])
            outputs = [
                block_attention(
                    query[:, :, start:stop], key[:, :, :stop], value[:, :, :stop], mask, branch(seeds, start)
                )
                for (start, stop), mask in zip(blocks, masks, strict=True)
            ]
            return jnp.concatenate(outputs, 1)

        return layer(x, self_attention, None, token_seeds), kept

    unpacked = Packing(tokens.shape, backbone.mesh, None)
    states, kept = backbone.decoder(backbone.embed(tokens), positions, unpacked, call, seeds)
    rest = tree.tokens.shape[1] - ends[-1]
    states, keys, values = (jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, rest), (0, 0)]) for x in (states, *kept))
    return Pass(states, keys.mT, values)


def one_pass(backbone: Transformer, tree: PrefixTree, seeds: Seeds) -> Pass:
    """`seeds` has one entry per group. Outside training, blocks that hold no token are skipped."""
    ends = _block_ends(tree.tokens.shape[1])
    if seeds is not None or len(ends) == 1 or backbone.is_initializing():
        return _first_slots(backbone, tree, seeds, ends=ends)
    branches = [partial(_first_slots, seeds=None, ends=ends[: count + 1]) for count in range(len(ends))]
    return nn.switch((tree.used.max() > jnp.array(ends[:-1])).sum(), branches, backbone, tree)


class Prompts(NamedTuple):
    """Where in a `Pass` each example's prompt is, and how many tokens it has."""

    slots: Bool[Array, "groups examples slots"]
    lengths: Int[Array, " batch"]


class PromptStepper(CachedStepper):
    """A group's keys and values are held once, and all hypotheses of all its examples are their queries.

    `logits` gives the logits of a step's last states.
    """

    def __init__(
        self,
        backbone: Transformer,
        params: Params,
        weights: DecoderWeights,
        cache: Pass,
        prompts: Prompts,
        logits: Callable[[Hidden, Array, Position, Packing], Array],
    ) -> None:
        super().__init__(backbone, params, weights, len(prompts.lengths))
        self._prompts, self._to_logits = prompts, logits
        # Without the barrier the compiler moves these slices and transposes into the loop.
        self._cache = jax.lax.optimization_barrier(list(zip(cache.keys, cache.values, strict=True)))

    def _contexts(self) -> list[KeysAndValues]:
        return self._cache

    def _positions(self, position: Position, tokens: Tokens) -> Tokens:
        return jnp.broadcast_to(self._prompts.lengths[:, None] + position, tokens.shape)

    def _self_attention(self, query: Heads, past: KeysAndValues, visible: Array, context: KeysAndValues) -> Hidden:
        def regrouped(x: Array, rows: int) -> Array:
            return x.swapaxes(1, 2).reshape(rows, -1, x.shape[1], x.shape[3]).swapaxes(1, 2)

        groups, examples, _ = self._prompts.slots.shape
        by_group = regrouped(query, groups)
        slots = jnp.repeat(self._prompts.slots, by_group.shape[2] // examples, 1)
        of_prompt = Attended(*(regrouped(x, len(query)) for x in attend(by_group, context[0].mT, context[1], slots)))
        return attend(query, past[0].mT, past[1], visible).plus(of_prompt).output(past[1].dtype)

    def _logits(self, states: Hidden, position: Position, live: Packing) -> Any:
        return self._to_logits(states, self._vocabulary, position, live)
