"""The ways to find the lift between a history's events and the replies' events."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.special import logsumexp

from glhg_jax.causality.blocks import blocks
from glhg_jax.causality.events import Event
from glhg_jax.causality.table import CausalTable

HISTORY_EVENTS = 8
NEUTRAL_LIFT = 2.0  # The paper's lift without a match: its logarithm is 1, which leaves a score as it is.
_REPLY_BLOCK = 32
_PAIR_BLOCK = 2048
_MAX_GENERALISATIONS = 8  # With or without each of the subject, the object's qualifier and the modifier.


class Events(NamedTuple):
    events: Sequence[Event]
    vectors: Float[np.ndarray, "events width"]

    @property
    def negated(self) -> Bool[np.ndarray, " events"]:
        return np.array([event.negated for event in self.events], bool)


class Matches(NamedTuple):
    """In direction 0 the history holds the cause, in direction 1 the reply does. `pair` is the stored pair, or -1."""

    lift: Float[np.ndarray, "2 history replies"]
    pair: Int[np.ndarray, "2 history replies"]

    @classmethod
    def none(cls, history: int, replies: int) -> "Matches":
        shape = (2, history, replies)
        return cls(np.full(shape, NEUTRAL_LIFT), np.full(shape, -1))


class Matcher(Protocol):
    def __call__(self, history: Events, replies: Events) -> Matches:
        """Takes 1 to `HISTORY_EVENTS` events of a history, and one or more of replies."""


class _Points(NamedTuple):
    vectors: Float[Array, "events width"]
    negated: Bool[Array, " events"]


def _points(events: Events, size: int) -> list[_Points]:
    return jax.device_put(
        list(map(_Points._make, zip(blocks(events.vectors, size), blocks(events.negated, size), strict=True)))
    )


def _stored_points(table: CausalTable, vectors: Float[np.ndarray, "events width"]) -> _Points:
    return _Points(jnp.asarray(vectors), jnp.asarray(Events(table.events, vectors).negated))


def _cosines(stored: _Points, queries: _Points) -> Float[Array, "stored queries"]:
    """An event and its negation share their words and most of their vector, so they are kept apart by rule."""
    cosines = jnp.matmul(stored.vectors, queries.vectors.T, precision="highest")
    return jnp.where(stored.negated[:, None] == queries.negated, cosines, -jnp.inf)


class ExactMatcher:
    """The paper's match without embeddings. A stored event also matches a more detailed form of itself."""

    def __init__(self, table: CausalTable) -> None:
        self._ids = {event: index for index, event in enumerate(table.events)}
        self._lift = table.lift
        keys = self._key(table.cause, table.effect)
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def _key(self, cause: Int[np.ndarray, "..."], effect: Int[np.ndarray, "..."]) -> Int[np.ndarray, "..."]:
        """One integer per pair, for binary search. The extra id is the padding of `_forms`."""
        return cause.astype(np.int64) * (len(self._ids) + 1) + effect

    def _forms(self, events: Events) -> Int[np.ndarray, "events forms"]:
        """The stored events that each one implies, padded with an id that no pair has."""
        forms = np.full((len(events.events), _MAX_GENERALISATIONS), len(self._ids))
        for row, event in zip(forms, events.events, strict=True):
            ids = [self._ids[form] for form in event.generalisations() if form in self._ids]
            row[: len(ids)] = ids
        return forms

    def __call__(self, history: Events, replies: Events) -> Matches:
        # These broadcast to (history event, reply event, form of the first, form of the second).
        said, replied = self._forms(history)[:, None, :, None], self._forms(replies)[None, :, None, :]
        keys = np.stack([self._key(said, replied), self._key(replied, said)])
        keys = keys.reshape(*keys.shape[:3], -1)  # (direction, history event, reply event, pair of forms)
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        pairs = np.where(self._keys[places] == keys, self._order[places], -1)
        best = np.where(pairs >= 0, self._lift[pairs], 0).argmax(axis=-1, keepdims=True)
        pair = np.take_along_axis(pairs, best, axis=-1)[..., 0]
        return Matches(np.where(pair >= 0, self._lift[pair], NEUTRAL_LIFT), pair)


@jax.jit
def _near_history(
    stored: _Points, history: _Points, threshold: float
) -> tuple[Float[Array, "stored history"], Bool[Array, " stored"]]:
    cosines = _cosines(stored, history)
    return cosines, cosines.max(axis=-1) >= threshold


@jax.jit
def _closest_pairs(
    stored: _Points,
    to_history: Float[Array, "stored history"],
    ends: Int[Array, "pairs 2"],
    replies: _Points,
    threshold: float,
) -> tuple[Float[Array, "history replies"], Int[Array, "history replies"]]:
    """The best mean cosine over pairs whose first end is close to a history event and whose second is to a reply's."""
    near = to_history[ends[:, 0]].T[:, None, :]  # (history, 1, pairs)
    far = _cosines(_Points(stored.vectors[ends[:, 1]], stored.negated[ends[:, 1]]), replies).T  # (replies, pairs)
    means = jnp.where((near >= threshold) & (far >= threshold), (near + far) / 2, 0)
    return means.max(axis=-1), means.argmax(axis=-1)


class EmbeddingMatcher:
    """The paper's match with embeddings: the most similar stored pair's lift, times the mean of the two cosines."""

    def __init__(self, table: CausalTable, vectors: Float[np.ndarray, "events width"], threshold: float) -> None:
        self._table, self._stored, self._threshold = table, _stored_points(table, vectors), threshold

    def __call__(self, history: Events, replies: Events) -> Matches:
        table, reply_blocks = self._table, _points(replies, _REPLY_BLOCK)
        to_history, close = _near_history(self._stored, *_points(history, HISTORY_EVENTS), self._threshold)
        said, replied = len(history.events), len(replies.events)
        lift, pair = Matches.none(said, replied)
        best = np.zeros(lift.shape)
        for direction, (near, far) in enumerate([(table.cause, table.effect), (table.effect, table.cause)]):
            # Few pairs have an end close to the history, and only those need comparing with the replies.
            reachable = np.flatnonzero(np.asarray(close)[near])
            for start in range(0, len(reachable), _PAIR_BLOCK):
                pairs = np.resize(reachable[start : start + _PAIR_BLOCK], _PAIR_BLOCK)  # Pads by repeating pairs.
                ends = np.stack([near[pairs], far[pairs]], axis=-1)
                found = [
                    _closest_pairs(self._stored, to_history, ends, block, self._threshold) for block in reply_blocks
                ]
                means, places = (np.hstack(parts)[:said, :replied] for parts in zip(*found, strict=True))
                pair[direction] = np.where(means > best[direction], pairs[places], pair[direction])
                best[direction] = np.maximum(means, best[direction])
        return Matches(np.where(pair >= 0, table.lift[pair] * best, lift), pair)


class DirectMatcher:
    """Ours, with no table: contrastive training makes cosine / temperature an estimate of a pair's log lift.

    `chance` is the cosine of a pair with no link. The RFTM does not learn which event is the cause.
    """

    def __init__(self, temperature: float, chance: float) -> None:
        self._temperature, self._chance = temperature, chance

    def __call__(self, history: Events, replies: Events) -> Matches:
        known = np.outer(history.vectors.any(1), replies.vectors.any(1))
        log_lift = known * (history.vectors @ replies.vectors.T - self._chance) / self._temperature
        lift = np.stack([NEUTRAL_LIFT * np.exp(np.minimum(log_lift, 50))] * 2)
        return Matches(lift, np.full(lift.shape, -1))


def chance_cosine(table: CausalTable, vectors: Float[np.ndarray, "events width"], temperature: float) -> float:
    """That at which the lift of unrelated causes and effects is 1 on average."""
    causes, effects = (
        np.random.default_rng(seed).choice(side, 2000) for seed, side in enumerate((table.cause, table.effect))
    )
    cosines = vectors[causes] @ vectors[effects].T
    return float(temperature * logsumexp(cosines / temperature, b=1 / cosines.size))


class _Pairs(NamedTuple):
    cause: Int[Array, " pairs"]
    effect: Int[Array, " pairs"]
    seen: Float[Array, " pairs"]
    shares: Float[Array, "2 stored"]  # p(event is the effect), p(event is the cause).


def _kernel(stored: _Points, queries: _Points, bandwidth: float) -> Float[Array, "stored queries"]:
    return jnp.exp((_cosines(stored, queries) - 1) / bandwidth)


@jax.jit
def _spread(stored: _Points, pairs: _Pairs, history: _Points, bandwidth: float) -> Float[Array, "2 history+1 stored"]:
    """Propagates each history event's kernel weights along the pairs: from cause to effect, then the other way.

    `pairs.shares` is appended as one more row, so that a single product in `_smoothed_lift` serves both.
    """
    weights = _kernel(stored, history, bandwidth)
    carried = [
        jax.ops.segment_sum(weights[near] * pairs.seen[:, None], far, len(weights)).T
        for near, far in [(pairs.cause, pairs.effect), (pairs.effect, pairs.cause)]
    ]
    # With the stored events last, XLA's CPU product with the replies' kernel takes half the time.
    return jnp.concatenate([jnp.stack(carried), pairs.shares[:, None]], axis=1)


@jax.jit
def _smoothed_lift(
    stored: _Points, spread: Float[Array, "2 history+1 stored"], replies: _Points, bandwidth: float, prior: float
) -> Float[Array, "2 history replies"]:
    sums = jnp.matmul(spread, _kernel(stored, replies, bandwidth), precision="highest")
    observed, reply_share = sums[:, :-1], sums[:, -1:]  # The last row comes from `_Pairs.shares`.
    history_count = spread.sum(axis=-1)[:, :-1, None]
    expected = history_count * reply_share
    return (observed + prior) / (expected + prior)


class KernelMatcher:
    """Ours: lift = mean[K(h, c) K(r, e)] / (mean K(h, c) mean K(r, e)) over the pairs, K = exp((cos - 1) / bandwidth).

    Most pairs are seen once, so their own lift measures only rarity; this pools the evidence of similar pairs. `prior`
    is added to the observed and the expected count, so that events far from everything stored come out neutral.
    """

    def __init__(
        self, table: CausalTable, vectors: Float[np.ndarray, "events width"], bandwidth: float, prior: float
    ) -> None:
        self._stored, self._bandwidth, self._prior = _stored_points(table, vectors), bandwidth, prior
        shares = (table.marginals[::-1] / table.total).astype(np.float32)
        self._pairs = _Pairs(*map(jnp.asarray, (table.cause, table.effect, table.count, shares)))

    def __call__(self, history: Events, replies: Events) -> Matches:
        spread = _spread(self._stored, self._pairs, *_points(history, HISTORY_EVENTS), self._bandwidth)
        reply_blocks = _points(replies, _REPLY_BLOCK)
        lifts = [_smoothed_lift(self._stored, spread, block, self._bandwidth, self._prior) for block in reply_blocks]
        lift = np.concatenate(lifts, axis=-1)[:, : len(history.events), : len(replies.events)]
        # Chance is 1 here and 2 in the paper's score.
        return Matches(NEUTRAL_LIFT * lift, np.full(lift.shape, -1))
