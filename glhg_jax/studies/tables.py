"""Scores as Markdown tables."""

from collections.abc import Mapping, Sequence

from glhg_jax.metrics.intervals import Estimate
from glhg_jax.metrics.report import with_interval

Rows = Sequence[tuple[str, Mapping[str, Estimate]]]
_HEADINGS = {
    "ppl": "PPL",
    **{f"bleu_{order}": f"B-{order}" for order in range(1, 5)},
    "distinct_1": "D-1",
    "distinct_2": "D-2",
    "rouge_l": "R-L",
    "length": "Length",
    "commonest_reply": "Commonest, %",
    "parroted": "Parroted, %",
    "problem_accuracy": "Problem type, %",
    "strategy_accuracy": "Strategy, %",
    "strategy_macro_f1": "Strategy F1",
    "reranked": "Re-ranked, %",
    "pmi": "PMI",
    "nist": "NIST",
    "extrema": "Extrema",
}


def _markdown(rows: Sequence[tuple[str, Mapping[str, str]]]) -> str:
    """Without the columns that no row fills."""
    columns = [name for name in _HEADINGS if any(cells.get(name) for _, cells in rows)]
    lines = [["", *(_HEADINGS[name] for name in columns)], ["---"] * (len(columns) + 1)]
    lines += [[title, *(cells.get(name, "") for name in columns)] for title, cells in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def score_table(rows: Rows) -> str:
    return _markdown([(title, {name: with_interval(*e[:2]) for name, e in found.items()}) for title, found in rows])


def difference_table(rows: Rows) -> str:
    cells = [(title, {name: with_interval(*e[2:], "+") for name, e in found.items()}) for title, found in rows]
    return _markdown(cells)
