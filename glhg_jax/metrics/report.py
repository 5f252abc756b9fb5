"""A comparison of systems, as a text table and as one self-contained HTML page."""

import math
from collections.abc import Sequence
from html import escape

from glhg_jax.data.dialogue import fixed_sample
from glhg_jax.metrics.generations import strategy_confusion
from glhg_jax.metrics.intervals import Estimate, Interval, dialogue_numbers
from glhg_jax.metrics.labels import Confusion, confusion
from glhg_jax.metrics.systems import System

Estimates = Sequence[dict[str, Estimate]]
Table = list[list[str]]
_COLOURS = ("#2563a8", "#d9771c", "#23946b", "#b03a8c", "#7a5cc4", "#8a6d3b", "#c0392b", "#555555")
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; color: #222; }
table { border-collapse: collapse; margin: .5rem 0 1.5rem; font-variant-numeric: tabular-nums; }
th, td { border-bottom: 1px solid #ddd; padding: .3rem .7rem; text-align: left; vertical-align: top; }
td { white-space: pre-line; overflow-wrap: break-word; }
svg { width: 32%; min-width: 18rem; font-size: 11px; }
"""


def with_interval(value: float | None, interval: Interval | None, sign: str = "") -> str:
    if value is None:
        return ""
    return f"{value:{sign}.2f}" + (f" [{interval[0]:{sign}.2f}, {interval[1]:{sign}.2f}]" if interval else "")


def _scores(systems: Sequence[System], estimates: Estimates) -> Table:
    header = ["", systems[0].name, *(cell for system in systems[1:] for cell in (system.name, "difference"))]
    table = [header]
    for name in dict.fromkeys(name for estimate in sorted(estimates, key=len, reverse=True) for name in estimate):
        row = [name]
        for index, found in enumerate(estimate.get(name) for estimate in estimates):
            score = with_interval(found.value, found.interval) if found else ""
            difference = with_interval(found.difference, found.difference_interval, "+") if found else ""
            row += [score, difference] if index else [score]
        table.append(row)
    return table


def _caption(systems: Sequence[System]) -> str:
    return (
        f"{len(systems[0].generations):,} examples in {dialogue_numbers(systems).max() + 1:,} dialogues. Brackets are "
        f"95% bootstrap intervals over dialogues; differences are paired, from {systems[0].name}. They leave out the "
        "variance between training runs. Perplexities of different vocabularies are not compared."
    )


def as_text(systems: Sequence[System], estimates: Estimates) -> str:
    table = _scores(systems, estimates)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return "\n".join([*lines, "", _caption(systems)])


def _table(rows: Table) -> str:
    tags = ["th"] + ["td"] * len(rows)
    lines = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for row, tag in zip(rows, tags, strict=False))
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _curve(system: System, name: str) -> list[tuple[float, float]]:
    """At most about 100 points, each the mean of consecutive logged values."""
    points = [(row["step"], row[name]) for row in system.curves if name in row]
    size = max(1, math.ceil(len(points) / 100))
    groups = [points[start : start + size] for start in range(0, len(points), size)]
    return [(group[-1][0], sum(value for _, value in group) / len(group)) for group in groups]


def _chart(systems: Sequence[System], name: str, title: str) -> str:
    curves = [_curve(system, name) for system in systems]
    if not (points := [point for curve in curves for point in curve]):
        return ""
    last, low, high = max(x for x, _ in points), min(y for _, y in points), max(y for _, y in points)
    parts = [
        f'<text x="45" y="12" font-weight="600">{title}</text><path d="M45 20V180H330" fill="none" stroke="#999"/>'
    ]
    labels = [(41, 28, f"{high:.2f}"), (41, 180, f"{low:.2f}"), (330, 194, f"step {last:,}")]
    parts += [f'<text x="{x}" y="{y}" text-anchor="end">{text}</text>' for x, y, text in labels]
    for index, (system, curve) in enumerate(zip(systems, curves, strict=True)):
        colour = _COLOURS[index % len(_COLOURS)]
        places = [(45 + 280 * x / last, 176 - 152 * (y - low) / (high - low or 1)) for x, y in curve]
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        parts += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colour}"/>' for x, y in places if len(places) < 20]
        if places:
            parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
            parts.append(f'<text x="45" y="{208 + 13 * index}" fill="{colour}">{escape(system.name)}</text>')
    return f'<svg viewBox="0 0 340 {204 + 13 * len(systems)}" role="img">{"".join(parts)}</svg>'


def _confusion(title: str, counts: Confusion) -> str:
    if not counts:
        return ""
    truths, guesses = (sorted(set(side)) for side in zip(*counts, strict=True))
    rows = [[truth, *(str(counts[truth, guess] or "") for guess in guesses)] for truth in truths]
    return f"<h2>{escape(title)}</h2>" + _table([["true \\ predicted", *guesses], *rows])


def _confusions(system: System) -> str:
    problems = confusion((g.true_problem_type, g.problem_type) for g in system.generations)
    strategies = strategy_confusion(system.generations)
    return _confusion(f"Problem types: {system.name}", problems) + _confusion(f"Strategies: {system.name}", strategies)


def _samples(systems: Sequence[System], count: int = 12) -> str:
    examples = fixed_sample(list(zip(*(system.generations for system in systems), strict=True)), count)
    rows = [
        [
            "\n".join(max((g.history for g in each), key=len).split("\n")[-2:]),
            each[0].reference,
            *(g.reply for g in each),
        ]
        for each in examples
    ]
    return _table([["Last turns", "Reference", *(system.name for system in systems)], *rows])


def as_html(systems: Sequence[System], estimates: Estimates) -> str:
    titles = {
        "reply_nll": "Training reply loss",
        "validation_ppl": "Validation perplexity",
        "graph_change": "Graph change",
    }
    charts = "".join(_chart(systems, name, title) for name, title in titles.items())
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Comparison</title>'
        f"<style>{_STYLE}</style><h1>Comparison</h1><p>{escape(_caption(systems))}</p>"
        + _table(_scores(systems, estimates))
        + (f"<h2>Training</h2>{charts}" if charts else "")
        + "".join(map(_confusions, systems))
        + f"<h2>Replies, picked at random</h2>{_samples(systems)}</html>\n"
    )
