"""The figures that the manual reports follow from the replies that the project stores."""

import json
import re

import pytest

from glhg_jax.base.files import locate
from glhg_jax.data.corpus import load_corpus
from glhg_jax.metrics.generations import generation_metrics
from glhg_jax.studies.evaluation import Examples
from glhg_jax.studies.results import Result
from tests.commands import ROOT

RESULTS = ROOT / "results" / "bart"
MANUAL, README = "docs/results.md", "README.md"
COLUMNS = {
    "PPL": "ppl",
    **{f"B-{order}": f"bleu_{order}" for order in range(1, 5)},
    "D-1": "distinct_1",
    "D-2": "distinct_2",
    "R-L": "rouge_l",
    "Length": "length",
    "Commonest reply, %": "commonest_reply",
    "Parroted, %": "parroted",
    "Re-ranked, %": "reranked",
    "PMI": "pmi",
    "NIST": "nist",
    "Extrema": "extrema",
}
GLHG, PLAIN = "grid/glhg/seed-0", "grid/plain/seed-0"
GLHG_SPECIFIC, PLAIN_SPECIFIC = "selection/glhg/specific", "selection/plain/specific"
# By page and section: a row's name, which is its cells outside COLUMNS, and the result that the row reports.
ROWS = {
    (MANUAL, "The test split"): {
        "GLHG / One sample": GLHG,
        "Plain backbone, on the same inputs / One sample": PLAIN,
        "GLHG / specific": GLHG_SPECIFIC,
        "Plain backbone / specific": PLAIN_SPECIFIC,
    },
    (MANUAL, "Selection"): {
        "1 sample": GLHG,
        "10 beams / 1-best": "reranking/1-best",
        "20 samples / consensus": "selection/glhg/consensus",
        "20 samples / specific with both penalties at 0": "selection/glhg/no-penalties",
        "20 samples / specific": GLHG_SPECIFIC,
        "20 samples / specific with echo_penalty=1, as in chat": "selection/glhg/chat",
    },
    (MANUAL, "Causal re-ranking"): {mode: f"reranking/{mode}" for mode in ("1-best", "exact", "embedding", "kernel")},
    (MANUAL, "Table 1 from scratch"): {
        "Transformer": "../scratch/grid/plain/seed-0",
        "DialogueGCN": "../scratch/grid/dialogue-gcn/seed-0",
        "MoEL": "../scratch/grid/moel/seed-0",
        "MIME": "../scratch/grid/mime/seed-0",
        "GLHG": "../scratch/grid/glhg/seed-0",
        "EncDec": "../scratch/grid/encdec/seed-0",
        "HRED": "../scratch/grid/hred/seed-0",
    },
    (MANUAL, "Guided GLHG"): {"guided": "../scratch/grid/guided/seed-0"},
    (README, "Figures"): {
        "Our GLHG, with the published sampling": GLHG,
        "Our GLHG, with --select=specific": GLHG_SPECIFIC,
        "The plain backbone, with --select=specific": PLAIN_SPECIFIC,
    },
}
DIFFERENCES = {
    "Graph: GLHG minus the plain backbone, one sample": (GLHG, PLAIN),
    "The same under specific": (GLHG_SPECIFIC, PLAIN_SPECIFIC),
    "Selection: specific minus one sample, on GLHG": (GLHG_SPECIFIC, GLHG),
}


def stored(folder):
    return json.loads((folder / "metrics.json").read_text())["metrics"]


@pytest.mark.parametrize("name", ["grid/glhg/seed-0", "selection/glhg/specific"])
def test_stored_replies_give_the_stored_scores(shared_data, name):
    examples = Examples.of(load_corpus(str(shared_data / "esconv")), "test", 0, 6)
    found = generation_metrics(Result(locate(RESULTS / name)).system(examples).generations)
    expected = {score: value for score, value in stored(RESULTS / name).items() if score in found and value}
    assert {score: found[score] for score in expected} == pytest.approx(expected, rel=1e-5)
    assert expected.keys() >= {"bleu_2", "bleu_4", "rouge_l", "distinct_2"}


def figures(page, section, name):
    """The cells, by metric, of the one row of that name in the section's first table."""
    text = re.split(rf"\n#+ {section}\n", (ROOT / page).read_text(encoding="utf-8"))[1].split("\n#")[0]
    table = re.sub(r"[*`]|\[|\]\(.*?\)", "", re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0])
    headings, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    assert len(set(headings)) == len(headings)
    rows = [dict(zip(headings, line, strict=True)) for line in lines]
    names = [" / ".join(cell for heading, cell in row.items() if cell and heading not in COLUMNS) for row in rows]
    assert names.count(name) == 1, f"{page}, {section}: the rows are {names}"
    found = {COLUMNS[heading]: cell for heading, cell in rows[names.index(name)].items() if heading in COLUMNS}
    assert all(found.get(metric) for metric in ("bleu_2", "bleu_4", "distinct_2"))
    return found


def rounded_like(cell, value):
    """An empty cell stands for a score of zero, or for none."""
    if not cell:
        return value or ""
    return f"{value:.{len(cell.partition('.')[2])}f}"


def test_every_stored_result_has_a_row_in_the_manual():
    reported = {RESULTS / result for (page, _), rows in ROWS.items() if page == MANUAL for result in rows.values()}
    assert {path.resolve() for path in reported} == {file.parent for file in RESULTS.parent.rglob("metrics.json")}


@pytest.mark.parametrize(("page", "section", "name"), [(*table, name) for table in ROWS for name in ROWS[table]])
def test_a_row_holds_its_own_results_scores(page, section, name):
    cells, scores = figures(page, section, name), stored(RESULTS / ROWS[page, section][name])
    if name == "1 sample":
        del cells["parroted"]  # A grid's result does not store it.
    assert cells == {metric: rounded_like(cell, scores[metric]) for metric, cell in cells.items()}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_gain_is_the_difference_of_its_two_results(name):
    first, second = (stored(RESULTS / result) for result in DIFFERENCES[name])
    gains = figures(MANUAL, "Where the gains come from", name)
    cells = {metric: cell.split()[0].removeprefix("+") for metric, cell in gains.items()}
    assert cells == {metric: rounded_like(cell, first[metric] - second[metric]) for metric, cell in cells.items()}


def test_the_readme_and_the_manual_agree_on_the_authors_outputs():
    manual = figures(MANUAL, "The test split", "The authors' released outputs, by evaluate --generations / One sample")
    assert figures(README, "Figures", "The GLHG authors' released outputs").items() <= manual.items()
