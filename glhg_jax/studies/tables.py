"""Scores as Markdown and LaTeX tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from etils import epath

from glhg_jax.base.files import write_bytes, write_json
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


class Tables(NamedTuple):
    """The rows of each table by its title, and what to say under them."""

    scores: Mapping[str, Rows]
    differences: Mapping[str, Rows]
    caption: str
    on_intervals: str

    def markdown(self) -> str:
        parts = [f"## {title}\n\n{score_table(rows)}" for title, rows in self.scores.items()]
        parts += [f"## {title}\n\n{difference_table(rows)}" for title, rows in self.differences.items()]
        estimates = (e for rows in self.scores.values() for _, found in rows for e in found.values())
        note = self.on_intervals if any(e.interval for e in estimates) else "They are too few for intervals."
        return "\n\n".join([*parts, f"{self.caption} {note}\n"])

    def write(self, folder: epath.Path, record: Mapping[str, object]) -> None:
        tables = [latex.tables(title, _lines(rows)) for title, rows in self.scores.items()]
        tables += [latex.tables(title, _lines(rows), differences=True) for title, rows in self.differences.items()]
        write_json(folder / "tables.json", record)
        write_bytes(folder / "tables.md", self.markdown().encode())
        write_bytes(folder / "tables.tex", latex.document(tables).encode())
