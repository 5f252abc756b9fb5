"""Scores as LaTeX tables, which need the booktabs package."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from glhg_jax.metrics.comparison import Comparison
from glhg_jax.metrics.intervals import Estimate
from glhg_jax.metrics.measures import MEASURES, present
from glhg_jax.metrics.report import bracketed

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "{}$&#%"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", "-": "-{}"}
    | {"_": r"\_\allowbreak{}", "/": r"/\allowbreak{}"}
)
_ARROWS = {1: r"$\uparrow$", -1: r"$\downarrow$", 0: ""}
# The columns that fit beside the names on the 345 points of a plain article.
_MOST_SCORES, _MOST_DIFFERENCES = 6, 4


class Line(NamedTuple):
    title: str
    estimates: Mapping[str, Estimate]
    italic: bool = False


def escaped(text: str) -> str:
    """A long name may break, to stay inside its column."""
    plain = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"[\w.]{16}(?=\w)", r"\g<0>\\allowbreak{}", plain.translate(_ESCAPES))


def _stacked(*lines: str) -> str:
    return r"\begin{tabular}[t]{@{}r@{}}" + r" \\ ".join(f"{{{line}}}" for line in lines) + r"\end{tabular}"


def _heading(name: str) -> str:
    *first, last = MEASURES[name].short.replace(", %", " (%)").split()
    words = [*map(escaped, first), escaped(last) + _ARROWS[MEASURES[name].sign]]
    return _stacked(*words) if first else words[0]


def _cell(estimate: Estimate | None, differences: bool) -> str:
    if estimate is None or (differences and estimate.difference is None):
        return "--"
    mark = r"\rlap{$^{*}$}" * abs(estimate.clear_sign)
    if not differences:
        return f"${estimate.value:.2f}${mark}"
    number, interval = f"${estimate.difference:+.2f}${mark}", bracketed(estimate.difference_interval, "+")
    return _stacked(number, rf"\scriptsize ${interval}$") if interval else number


def _table(caption: str, lines: Sequence[Line], names: Sequence[str], differences: bool) -> Iterator[str]:
    yield r"\begin{table*}[htbp]"
    yield r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{6pt}"
    yield rf"\caption{{{caption}}}"
    yield rf"\begin{{tabular}}{{@{{}}p{{0.27\linewidth}}{'r' * len(names)}}}"
    yield r"\toprule"
    yield " & ".join(["System", *map(_heading, names)]) + r" \\"
    yield r"\midrule"
    for title, estimates, italic in lines:
        style = r"\raggedright" + r"\itshape" * italic
        cells = [f"{style}{{}}{escaped(title)}", *(_cell(estimates.get(name), differences) for name in names)]
        yield " & ".join(cells) + r" \tabularnewline"
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table*}", "")


def tables(caption: str, lines: Sequence[Line], *, differences: bool = False) -> str:
    """A row for each system, in as many tables as the columns need. `caption` and the titles are plain text."""
    names = present(
        [name for name, found in line.estimates.items() if not differences or found.difference is not None]
        for line in lines
    )
    count = math.ceil(len(names) / (_MOST_DIFFERENCES if differences else _MOST_SCORES))
    text: list[str] = []
    for index in range(count):
        part = names[math.ceil(index * len(names) / count) : math.ceil((index + 1) * len(names) / count)]
        found = [line.estimates[name] for line in lines for name in part if name in line.estimates]
        notes = [escaped(caption) + (f" ({index + 1} of {count})." if count > 1 else "."), "Arrows point to better."]
        if differences and any(estimate.difference_interval for estimate in found):
            notes.append(r"Brackets are 95\% bootstrap intervals.")
        if any(estimate.clear_sign for estimate in found):
            notes.append(r"$^{*}$The 95\% interval of the paired difference from the first system excludes zero.")
        text += _table(" ".join(notes), lines, part, differences)
    return "\n".join(text)


def document(parts: Sequence[str]) -> str:
    """A file for \\input."""
    return "\n".join([r"% Needs \usepackage{booktabs}.", *filter(None, parts)])


def as_latex(comparison: Comparison) -> str:
    lines = list(map(Line, comparison.names, comparison.estimates, strict=True))
    scores = tables(f"Scores on {len(comparison.cases):,} examples", lines)
    return document([scores, tables(f"Paired differences from {lines[0].title}", lines[1:], differences=True)])
