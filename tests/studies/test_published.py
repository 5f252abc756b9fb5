"""The figures that the manual reports follow from the replies that the project stores."""

import json

import pytest

from glhg_jax.base.files import locate
from glhg_jax.data.corpus import load_corpus
from glhg_jax.metrics.generations import generation_metrics
from glhg_jax.studies.evaluation import Examples
from glhg_jax.studies.results import Result
from tests.commands import ROOT

RESULTS = ROOT / "results" / "bart"


def stored(folder):
    return json.loads((folder / "metrics.json").read_text())["metrics"]


@pytest.mark.parametrize("name", ["grid/glhg/seed-0", "selection/glhg/specific"])
def test_stored_replies_give_the_stored_scores(shared_data, name):
    examples = Examples.of(load_corpus(str(shared_data / "esconv")), "test", 0, 6)
    found = generation_metrics(Result(locate(RESULTS / name)).system(examples).generations)
    expected = {score: value for score, value in stored(RESULTS / name).items() if score in found and value}
    assert {score: found[score] for score in expected} == pytest.approx(expected, rel=1e-5)
    assert expected.keys() >= {"bleu_2", "bleu_4", "rouge_l", "distinct_2"}


@pytest.mark.parametrize("summary", sorted(RESULTS.rglob("metrics.json")), ids=lambda p: str(p.relative_to(RESULTS)))
def test_the_manual_has_a_row_with_each_results_scores(summary):
    cells = [f"{stored(summary.parent)[score]:.2f}" for score in ("bleu_2", "bleu_4", "distinct_2")]
    rows = (ROOT / "docs" / "results.md").read_text(encoding="utf-8").replace("*", "").splitlines()
    assert any(all(f"| {cell} |" in row for cell in cells) for row in rows)
