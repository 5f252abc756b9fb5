"""Scores as Markdown and LaTeX tables."""

from collections.abc import Mapping, Sequence

from glhg_jax.metrics import latex
from glhg_jax.metrics.intervals import Estimate
from glhg_jax.metrics.measures import MEASURES, present
from glhg_jax.metrics.report import with_interval

Rows = Sequence[tuple[str, Mapping[str, Estimate]]]


def _markdown(rows: Sequence[tuple[str, Mapping[str, str]]]) -> str:
    """Without the columns that no row fills."""
    columns = present(filter(cells.get, cells) for _, cells in rows)
    lines = [["", *(MEASURES[name].short for name in columns)], ["---"] * (len(columns) + 1)]
    lines += [[title.replace("|", r"\|"), *(cells.get(name, "") for name in columns)] for title, cells in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def score_table(rows: Rows) -> str:
    return _markdown([(title, {name: with_interval(*e[:2]) for name, e in found.items()}) for title, found in rows])


def difference_table(rows: Rows) -> str:
    cells = [(title, {name: with_interval(*e[2:], "+") for name, e in found.items()}) for title, found in rows]
    return _markdown(cells)


def _lines(rows: Rows) -> list[latex.Line]:
    """A title between asterisks is in italics, as in Markdown."""
    return [
        latex.Line(title[1:-1], found, italic=True) if title[:1] == title[-1:] == "*" else latex.Line(title, found)
        for title, found in rows
    ]


def latex_tables(scores: Mapping[str, Rows], differences: Mapping[str, Rows]) -> str:
    """The text of tables.tex, from the rows of each `score_table` and `difference_table` by their captions."""
    return latex.document(
        [latex.tables(caption, _lines(rows)) for caption, rows in scores.items()]
        + [latex.tables(caption, _lines(rows), differences=True) for caption, rows in differences.items()]
    )
