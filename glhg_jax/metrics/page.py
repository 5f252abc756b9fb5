"""A comparison of systems as one HTML page that fetches nothing."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from glhg_jax.metrics.cases import CUT_MARK, Case, shown_in_report
from glhg_jax.metrics.charts import COLOURS, training_charts
from glhg_jax.metrics.comparison import OTHERS, Comparison, commonest
from glhg_jax.metrics.intervals import FEWEST_DIALOGUES
from glhg_jax.metrics.labels import Confusion, confusion
from glhg_jax.metrics.measures import MEASURES, present
from glhg_jax.metrics.report import bracketed

_MOST_LABELS = 13  # What a phone's width holds, and all of ESConv's problem types.
_NOT_BROKEN_DOWN = ("bleu_1", "bleu_3")


class Matrix(NamedTuple):
    """`rows` are true labels and their columns are predicted ones, both in the order of `labels`."""

    title: str
    system: int
    labels: list[str]
    rows: list[list[int]]


def _matrices(title: str, confusions: Sequence[Confusion]) -> Iterator[Matrix]:
    """All systems share one order of labels, so that their matrices can be read side by side."""
    uses: Counter[str] = Counter()
    for counts in confusions:
        for (true, guess), count in counts.items():
            uses.update({true: count})
            uses.update({guess: 0})
    names = commonest(uses, _MOST_LABELS)
    labels = list(dict.fromkeys(names.values()))
    for system, counts in enumerate(confusions):
        merged = Counter((names[true], names[guess]) for true, guess in counts.elements())
        if merged:
            yield Matrix(title, system, labels, [[merged[true, guess] for guess in labels] for true in labels])


def _confusions(comparison: Comparison) -> list[Matrix]:
    outputs = [system.generations for system in comparison.systems]
    problems = [confusion((g.true_problem_type, g.problem_type) for g in each) for each in outputs]
    strategies = [confusion((g.true_strategy, g.predicted_strategy) for g in each) for each in outputs]
    return [*_matrices("Problem types", problems), *_matrices("Strategies", strategies)]


def _samples(cases: Sequence[Case]) -> dict[str, Any]:
    """Each text is stored once and named by its place, since a dialogue's examples share most of theirs."""
    places: dict[str, int] = {}

    def stored(*texts: str) -> list[int]:
        return [places.setdefault(text, len(places)) for text in texts]

    rows = [
        [
            None if case.turn is None else case.turn + 1,
            stored(case.situation, case.reference, case.strategy, case.stage, case.problem_type),
            stored(*[CUT_MARK] * case.history_cut, *case.history.splitlines()),
            [stored(output.reply, output.predicted_strategy, output.problem_type) for output in case.outputs],
        ]
        for case in cases
    ]
    return {"texts": list(places), "rows": rows}


def _asset(name: str) -> str:
    return (files("glhg_jax.metrics") / "templates" / name).read_text(encoding="utf-8")


def as_html(comparison: Comparison, samples: int | None = None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"bracketed": bracketed, "thousands": "{:,}".format}
    environment.globals |= {"measures": MEASURES, "colours": COLOURS, "others": OTHERS, "fewest": FEWEST_DIALOGUES}
    breakdowns, script = comparison.breakdowns(), _asset("report.js")
    in_parts = present(found for parts in breakdowns.values() for part in parts for found in part.estimates)
    return environment.get_template("report.html").render(
        comparison=comparison,
        breakdowns=breakdowns,
        broken_down=[name for name in in_parts if name not in _NOT_BROKEN_DOWN],
        charts=training_charts(comparison.systems, comparison.letters),
        matrices=_confusions(comparison),
        samples=_samples([comparison.cases[place] for place in shown_in_report(comparison.cases, samples)]),
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
