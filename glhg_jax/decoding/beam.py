"""Beam search. It returns what transformers' does with `early_stopping=False`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.data.batch import PAD
from glhg_jax.decoding.loop import narrowing_loop
from glhg_jax.decoding.rules import Hypotheses, LogProbs, Rules, Settings, in_blocks
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.stepper import Stepper, pick


class _Finished(NamedTuple):
    sequences: Int[Array, "batch beams length"]
    log_prob: Float[Array, "batch beams"]
    score: Float[Array, "batch beams"]


class _State(NamedTuple):
    position: Int[Array, ""]
    sequences: Int[Array, "batch beams length"]
    log_prob: Float[Array, "batch beams"]
    model: Any
    finished: _Finished
    searching: Bool[Array, " batch"]
    predicted: Int[Array, "batch beams"]


def best_continuations(so_far: Float[Array, "batch beams"], log_probs: LogProbs, count: int) -> tuple[Array, ...]:
    """The exact top `count` of beams x vocabulary, as totals, beams and tokens.

    They must lie in the `count` blocks with the highest maxima, so only those are ranked.
    """
    blocks = in_blocks(log_probs, -jnp.inf)
    batch, _, per_beam, size = blocks.shape
    peaks = (blocks.max(-1) + so_far[..., None]).reshape(batch, -1)
    chosen = jax.lax.top_k(peaks, min(count, peaks.shape[1]))[1]
    beams, blocks_in_beam = divmod(chosen, per_beam)
    totals = pick(blocks.reshape(batch, -1, size), chosen) + pick(so_far, beams)[..., None]
    best, places = jax.lax.top_k(totals.reshape(batch, -1), count)
    among_chosen, in_block = divmod(places, size)
    return best, pick(beams, among_chosen), pick(blocks_in_beam, among_chosen) * size + in_block


def _keep_best(old: _Finished, new: _Finished) -> _Finished:
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts, 1), old, new)
    best = jax.lax.top_k(both.score, old.score.shape[1])[1]
    return jax.tree.map(lambda x: pick(x, best), both)


def beam_search(
    stepper: Stepper,
    real: Bool[Array, " batch"],
    beams: int,
    rules: Rules,
    settings: Settings,
    mesh: Mesh | None = None,
    halvings: int = 0,
) -> Hypotheses:
    """The N-best list, ranked by log-probability / length ** length_penalty."""
    batch = len(real)

    def continuations(capacity: int, state: _State) -> tuple[list[Array], Any, Array]:
        """Computed for the dialogues that are still searching, which are packed side by side."""
        position, dialogues = state.position, Packing.of(state.searching[:, None], capacity, mesh)
        live = Packing.of(jnp.repeat(state.searching[:, None], beams, 1), capacity * beams, mesh)
        logits, model = stepper.step_live(state.model, state.sequences[..., position], position, live)
        predicted = rules.predicted(state.predicted, logits, live, position)
        logits, sequences, so_far = (
            x.reshape(-1, beams, *x.shape[2:]) for x in (logits, live.pack(state.sequences), live.pack(state.log_prob))
        )
        log_probs = rules.apply(rules.penalised(jax.nn.log_softmax(logits), sequences), sequences, position, settings)
        # Twice the beams, so that enough go on even if every beam ends here.
        best = best_continuations(so_far, log_probs, 2 * beams)
        rows = dialogues.pack(state.searching[:, None]).shape
        return [dialogues.unpack(x.reshape(*rows, -1))[:, 0] for x in best], model, predicted

    def advance(capacity: int, state: _State) -> _State:
        position, length = state.position, rules.reply_length(state.position)
        (totals, parents, tokens), model, predicted = continuations(capacity, state)
        sequences = pick(state.sequences, parents).at[..., position + 1].set(tokens)
        ends = rules.ends(tokens, position, settings)
        penalty = jnp.maximum(length, 1) ** settings.length_penalty
        ended = jnp.where(ends & state.searching[:, None], totals, -jnp.inf)[:, :beams]
        finished = _keep_best(state.finished, _Finished(sequences[:, :beams], ended, ended / penalty))
        log_prob, alive = jax.lax.top_k(jnp.where(ends, -jnp.inf, totals), beams)
        searching = state.searching & (log_prob[:, 0] / penalty > finished.score[:, -1])
        model = stepper.follow(model, pick(parents, alive))
        return _State(position + 1, pick(sequences, alive), log_prob, model, finished, searching, predicted)

    start, nothing = rules.start(batch, beams), jnp.full((batch, beams), -jnp.inf, jnp.float32)
    state = _State(
        position=jnp.array(0),
        sequences=start,
        log_prob=nothing.at[:, 0].set(0.0),
        model=stepper.start(beams, rules.steps, forks=True),
        finished=_Finished(start, nothing, nothing),
        searching=real,
        predicted=jnp.full((batch, beams), PAD, jnp.int32),
    )
    state = narrowing_loop(advance, state, lambda state: state.searching, mesh, halvings)
    return rules.hypotheses(state.finished.sequences, state.finished.log_prob, state.predicted)
