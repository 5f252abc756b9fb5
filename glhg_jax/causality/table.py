"""The stored causal pairs."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from glhg_jax.causality.events import Event

# A short table lists a few links out of many possible ones. Without this floor, a table of one pair would give lift 1.
MIN_TOTAL = 1000


@dataclass(frozen=True, eq=False)
class CausalTable:
    """Pair i leads from `events[cause[i]]` to `events[effect[i]]`, and was seen `count[i]` times."""

    events: list[Event]
    cause: Int[np.ndarray, " pairs"]
    effect: Int[np.ndarray, " pairs"]
    count: Float[np.ndarray, " pairs"]

    @classmethod
    def from_counts(cls, counts: Mapping[tuple[Event, Event], int]) -> "CausalTable":
        """Leaves out pairs that hold a trivial event, or whose effect only restates the cause."""
        pairs = sorted(pair for pair in counts if not (pair[0].trivial or pair[1].trivial or pair[0].restates(pair[1])))
        events = sorted({event for pair in pairs for event in pair})
        ids = {event: index for index, event in enumerate(events)}
        cause, effect = (np.array([ids[pair[side]] for pair in pairs], np.int32) for side in (0, 1))
        return cls(events, cause, effect, np.array([counts[pair] for pair in pairs], np.float32))

    def __len__(self) -> int:
        return len(self.count)

    @functools.cached_property
    def total(self) -> float:
        return max(float(self.count.sum(dtype=np.float64)), MIN_TOTAL)

    @functools.cached_property
    def marginals(self) -> Float[np.ndarray, "2 events"]:
        """How often each event is a cause, and how often an effect."""
        return np.stack([np.bincount(side, self.count, len(self.events)) for side in (self.cause, self.effect)])

    @functools.cached_property
    def lift(self) -> Float[np.ndarray, " pairs"]:
        """p(cause, effect) / (p(cause) p(effect))."""
        as_cause, as_effect = self.marginals
        return self.count * self.total / (as_cause[self.cause] * as_effect[self.effect])
