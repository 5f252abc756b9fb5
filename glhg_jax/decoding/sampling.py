"""Nucleus sampling."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Key

from glhg_jax.data.batch import PAD
from glhg_jax.decoding.loop import narrowing_loop
from glhg_jax.decoding.rules import Hypotheses, Rules, Settings, in_blocks
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.stepper import Stepper, pick


class _State(NamedTuple):
    position: Int[Array, ""]
    sequences: Int[Array, "batch samples length"]
    log_prob: Float[Array, "batch samples"]
    model: Any
    writing: Bool[Array, "batch samples"]
    predicted: Int[Array, "batch samples"]


def draw_from_nucleus(key: Key[Array, ""], logits: Float[Array, " vocab"], top_p: ArrayLike) -> Int[Array, ""]:
    """An exact draw, by rejection, without sorting the vocabulary.

    A token is in the nucleus if the likelier tokens hold less than `top_p` of the mass. One that is not rules out all
    that are no likelier, so the next draw is among the rest, and a few rounds suffice for any `top_p`.
    """
    weights = in_blocks(jnp.exp(logits - logits.max()), 0.0)
    masses = weights.sum(-1)
    limit = top_p * masses.sum()

    def draw(state: tuple[Array, ...]) -> tuple[Array, ...]:
        attempt, _, floor, masses = state
        block_key, token_key = jax.random.split(jax.random.fold_in(key, attempt))
        block = jax.random.categorical(block_key, jnp.log(masses))
        place = jax.random.categorical(token_key, jnp.log(jnp.where(weights[block] > floor, weights[block], 0)))
        floor = weights[block, place]
        return attempt + 1, block * weights.shape[1] + place, floor, jnp.where(weights > floor, weights, 0).sum(-1)

    def rejected(state: tuple[Array, ...]) -> Array:
        attempt, _, _, likelier = state
        return (attempt == 0) | ((likelier.sum() >= limit) & (likelier.sum() > 0))

    start: tuple[Array, ...] = (jnp.array(0), jnp.array(0), jnp.float32(0), masses)
    return jax.lax.while_loop(rejected, draw, start)[1]


def _top_k(logits: Float[Array, " vocab"], count: int) -> Float[Array, " vocab"]:
    if not 0 < count < len(logits):
        return logits
    return jnp.where(logits >= jax.lax.top_k(logits, count)[0][-1], logits, -jnp.inf)


def sample(
    stepper: Stepper,
    real: Bool[Array, " batch"],
    keys: Key[Array, "batch samples"],
    rules: Rules,
    settings: Settings,
    mesh: Mesh | None = None,
    halvings: int = 0,
) -> Hypotheses:
    """Samples, ranked by their mean log-probability under the model itself, before temperature and nucleus."""

    def advance(capacity: int, state: _State) -> _State:
        def draw(key: Array, logits: Array) -> Array:
            key = jax.random.fold_in(jax.random.wrap_key_data(key, impl=jax.random.key_impl(keys)), position)
            return draw_from_nucleus(key, _top_k(logits, rules.top_k), settings.top_p)

        position, live = state.position, Packing.of(state.writing, capacity, mesh)
        logits, model = stepper.step_live(state.model, state.sequences[..., position], position, live)
        sequences = live.pack(state.sequences)
        log_probs = scores = rules.apply(jax.nn.log_softmax(logits), sequences, position, settings)
        if rules.repetition_penalty != 1:  # As in transformers, sampling penalises logits and beams log-probabilities.
            scores = rules.apply(rules.penalised(logits, sequences), sequences, position, settings)
        drawn = jax.vmap(jax.vmap(draw))(live.pack(jax.random.key_data(keys)), scores / settings.temperature)
        tokens, cost = live.unpack(drawn), live.unpack(jnp.take_along_axis(log_probs, drawn[..., None], -1)[..., 0])
        ends = rules.ends(tokens, position, settings)
        sequences = state.sequences.at[..., position + 1].set(jnp.where(state.writing, tokens, PAD))
        log_prob = state.log_prob + jnp.where(state.writing, cost, 0)
        predicted = rules.predicted(state.predicted, logits, live, position)
        return _State(position + 1, sequences, log_prob, model, state.writing & ~ends, predicted)

    model, writing = stepper.start(keys.shape[1], rules.steps, forks=False), jnp.broadcast_to(real[:, None], keys.shape)
    unknown = jnp.full(keys.shape, PAD, jnp.int32)
    state = _State(jnp.array(0), rules.start(*keys.shape), jnp.zeros(keys.shape), model, writing, unknown)
    state = narrowing_loop(advance, state, lambda state: state.writing, mesh, halvings)
    found = rules.hypotheses(state.sequences, state.log_prob, state.predicted)
    order = jnp.argsort(-found.log_prob / (found.tokens != PAD).sum(-1), stable=True)
    return jax.tree.map(lambda x: pick(x, order), found)
