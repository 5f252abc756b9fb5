"""Training curves as images for the report. They name systems by letter, so a name's length or script cannot harm."""

import base64
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glhg_jax.metrics.systems import System

# Each is dark enough to carry white text. Dashes and markers tell the lines apart in grey too.
COLOURS = ("#1f5fa8", "#b5560a", "#17785a", "#a8327f", "#5b4bb7", "#75602a", "#b02a2a", "#444444")
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^Dv"
_TITLES = {
    "reply_nll": "Training reply loss",
    "validation_ppl": "Validation perplexity",
    "graph_change": "Graph change",
}
_MOST_POINTS = 100


class Chart(NamedTuple):
    title: str
    address: str


def _curve(system: System, name: str) -> list[tuple[float, float]]:
    """Each point is the mean of consecutive logged values."""
    points = [(row["step"], row[name]) for row in system.curves if row.get(name) is not None]
    size = max(1, math.ceil(len(points) / _MOST_POINTS))
    groups = [points[start : start + size] for start in range(0, len(points), size)]
    return [(group[-1][0], float(np.mean([value for _, value in group]))) for group in groups]


def _drawn(curves: Sequence[list[tuple[float, float]]], letters: Sequence[str]) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    # The user's own settings might ask for TeX or a dark background. The salt keeps the file the same each time.
    with style.context(["default", {"svg.hashsalt": "glhg", "font.size": 10}]):
        figure, buffer = Figure(figsize=(3.6, 2.8), layout="constrained"), io.BytesIO()
        axes = figure.subplots()
        for index, curve in enumerate(curves):
            if curve:
                axes.plot(
                    *zip(*curve, strict=True),
                    label=letters[index],
                    color=COLOURS[index % len(COLOURS)],
                    linestyle=_DASHES[index % len(_DASHES)],
                    marker=_MARKERS[index % len(_MARKERS)],
                    markersize=4,
                    markevery=max(1, len(curve) // 8),
                )
        axes.set_xlabel("Step")
        axes.locator_params(axis="x", nbins=4, integer=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6e6e6")
        figure.legend(loc="outside upper center", ncols=5, frameon=False, columnspacing=0.8, handletextpad=0.3)
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def training_charts(systems: Sequence[System], letters: Sequence[str]) -> list[Chart]:
    curves = {title: [_curve(system, name) for system in systems] for name, title in _TITLES.items()}
    return [Chart(title, _drawn(each, letters)) for title, each in curves.items() if any(each)]
