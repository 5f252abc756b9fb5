"""Each candidate's strongest causal link to the history."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from glhg_jax.causality.events import Event, Link, Mention
from glhg_jax.causality.matching import HISTORY_EVENTS, NEUTRAL_LIFT, Events, Matcher, Matches
from glhg_jax.causality.table import CausalTable

Encode = Callable[[Sequence[Event]], Float[np.ndarray, "events width"]]


def _newest_events(history: Sequence[Mention]) -> list[Event]:
    """Advice against something does not say that it happened."""
    events = (mention.event for mention in reversed(history) if not mention.advised_against)
    return list(dict.fromkeys(events))[:HISTORY_EVENTS]


def _allowed(history: Sequence[Event], replies: Sequence[Mention]) -> Bool[np.ndarray, "2 history replies"]:
    """A reply earns nothing for repeating or contradicting the history. What it advises against can only be a cause."""
    echoes = np.array([any(reply.event.restates(event) for event in history) for reply in replies])
    advice = np.array([reply.advised_against for reply in replies])
    allowed = np.stack([~echoes & ~advice, ~echoes])
    return np.broadcast_to(allowed[:, None], (2, len(history), len(replies)))


class CausalScorer:
    def __init__(self, table: CausalTable, matcher: Matcher, encode: Encode, min_lift: float) -> None:
        self._table, self._matcher, self._encode, self._min_lift = table, matcher, encode, min_lift

    def matches(self, history: Sequence[Mention], replies: Sequence[Mention]) -> tuple[list[Event], Matches]:
        """The history's events that count, and their lift with each of the replies'. Disallowed matches are neutral."""
        said, replied = _newest_events(history), [reply.event for reply in replies]
        if not said or not replied:
            return said, Matches.none(len(said), len(replied))
        vectors = self._encode(said + replied)
        lift, pair = self._matcher(Events(said, vectors[: len(said)]), Events(replied, vectors[len(said) :]))
        return said, Matches(np.where(_allowed(said, replies), lift, NEUTRAL_LIFT), pair)

    def links(self, history: Sequence[Mention], candidates: Sequence[Sequence[Mention]]) -> list[Link | None]:
        """For each candidate, the link of highest lift in either direction, if that is above `min_lift`."""
        distinct = list(dict.fromkeys(mention for mentions in candidates for mention in mentions))
        said, matches = self.matches(history, distinct)
        links = {
            mention: self._strongest(said, mention.event, matches.lift[..., column], matches.pair[..., column])
            for column, mention in enumerate(distinct)
        }
        found = (filter(None, map(links.get, mentions)) for mentions in candidates)
        return [max(options, key=lambda link: link.lift, default=None) for options in found]

    def _strongest(
        self,
        said: Sequence[Event],
        reply: Event,
        lift: Float[np.ndarray, "2 history"],
        pair: Int[np.ndarray, "2 history"],
    ) -> Link | None:
        if lift.max(initial=0) <= self._min_lift:
            return None
        direction, row = divmod(int(lift.argmax()), len(said))
        cause, effect = (reply, said[row]) if direction else (said[row], reply)
        table, matched = self._table, pair[direction, row]
        stored = [str(table.events[side[matched]]) for side in (table.cause, table.effect)] if matched >= 0 else []
        return Link(str(cause), str(effect), "reply" if direction else "history", float(lift[direction, row]), *stored)
