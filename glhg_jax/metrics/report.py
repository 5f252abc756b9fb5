"""A comparison of systems as text for a terminal."""

import textwrap
from collections.abc import Sequence

from glhg_jax.metrics.comparison import Comparison
from glhg_jax.metrics.intervals import Estimate, Interval
from glhg_jax.metrics.measures import MEASURES


def bracketed(interval: Interval | None, sign: str = "") -> str:
    return f"[{interval[0]:{sign}.2f}, {interval[1]:{sign}.2f}]" if interval else ""


def with_interval(value: float | None, interval: Interval | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.2f} {bracketed(interval, sign)}".rstrip()


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def wrapped(text: str) -> str:
    return textwrap.fill(text, 110, break_on_hyphens=False, break_long_words=False)


def _score(estimate: Estimate | None) -> str:
    return with_interval(estimate.value, estimate.interval) if estimate else ""


def _difference(estimate: Estimate | None) -> str:
    return with_interval(*estimate[2:], "+") + " *" * abs(estimate.clear_sign) if estimate else ""


def as_text(comparison: Comparison) -> str:
    letters, names = comparison.letters, comparison.scores
    systems = list(zip(letters, comparison.estimates, strict=True))
    scores = [[letter, *(_score(found.get(name)) for name in names)] for letter, found in systems]
    differences = [
        [f"{letter} - {letters[0]}", *(_difference(found.get(name)) for name in names)] for letter, found in systems[1:]
    ]
    directions = ["better", *(MEASURES[name].direction for name in names)]
    tables = [scores + differences] if len(letters) == 2 else [scores, differences]
    return "\n\n".join(
        [
            aligned(list(zip(letters, comparison.names, strict=True))),
            *(wrapped(f"{letters[system]} {text}") for system, text in comparison.findings()),
            *(aligned(list(zip(["", *names], *columns, directions, strict=True))) for columns in tables),
            wrapped(comparison.caption()),
        ]
    )
