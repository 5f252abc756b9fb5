"""Examples as people read them, and which of them go to the report and which to raters."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from glhg_jax.metrics.generations import Generation
from glhg_jax.metrics.systems import System

CUT_MARK = "[earlier turns are not shown]"
_MOST_SHOWN = 500
_LAST_TURNS = (5, 10, 15, 20, 30)


class Case(NamedTuple):
    """One example with every system's output, and its context from whichever system's file tells most."""

    outputs: tuple[Generation, ...]
    situation: str
    history: str
    history_cut: bool
    reference: str
    strategy: str
    problem_type: str
    turn: int | None

    @property
    def stage(self) -> str:
        """The range of turns that the reply falls in, counting both speakers' from 1."""
        if self.turn is None:
            return ""
        first = max(last for last in (0, *_LAST_TURNS) if last <= self.turn) + 1
        return next((f"{first} to {last}" for last in _LAST_TURNS if last >= first), f"{first} and later")


def _case(outputs: tuple[Generation, ...]) -> Case:
    fullest = max(outputs, key=lambda output: len(output.history))
    return Case(
        outputs,
        max((output.situation for output in outputs), key=len),
        fullest.history,
        fullest.history_cut,
        fullest.reference,
        next((output.true_strategy for output in outputs if output.true_strategy), ""),
        next((output.true_problem_type for output in outputs if output.true_problem_type), ""),
        next((output.turn for output in outputs if output.turn is not None), None),
    )


def cases_of(systems: Sequence[System]) -> list[Case]:
    return list(map(_case, zip(*(system.generations for system in systems), strict=True)))


def shown_in_report(cases: Sequence[Case], count: int | None = None) -> list[int]:
    """The places of a report's samples, in random order. By default they leave half of the examples or more for raters.

    The choice follows the references' letters, so it holds for other systems and for records in another order.
    """
    seen: Counter[str] = Counter()
    ranks = []
    for case in cases:
        letters = "".join(filter(str.isalnum, case.reference.lower()))
        seen[letters] += 1
        ranks.append(hashlib.sha256(f"{letters} {seen[letters]}".encode()).digest())
    count = min(_MOST_SHOWN, max(1, len(cases) // 2)) if count is None else count
    return sorted(range(len(cases)), key=ranks.__getitem__)[:count]
