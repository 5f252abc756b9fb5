import csv
import json
import random

import numpy as np
import openpyxl
import pytest
from scipy.stats import bootstrap

from glhg_jax import compare, human
from glhg_jax.base.errors import UserError
from glhg_jax.metrics.intervals import compare_groups
from glhg_jax.metrics.systems import read_systems
from glhg_jax.metrics.text import rouge_l

FORMULA = '=HYPERLINK("x")<script>alert(1)</script>'


@pytest.fixture
def outputs(tmp_path):
    """Two systems on 40 dialogues of 3 like turns. The first copies more of the reference."""
    chance, reference = random.Random(0), "a b c d e f"
    for name, most in (("good", 6), ("poor", 4)):
        kept = [chance.randint(1, most) for _ in range(40)]
        rows = [
            {
                "sample_id": i // 3,
                "history": [FORMULA],
                "reference": reference,
                "reply": f"{reference[: 2 * kept[i // 3]]} {name}",
            }
            | {"problem_type": "<b>", "true_problem_type": "job"}
            for i in range(120)
        ]
        (tmp_path / name).write_text(json.dumps(rows))
    return [str(tmp_path / "good"), str(tmp_path / "poor")]


def run(command, capsys, *argv):
    command.main(list(map(str, argv)))
    return json.loads(capsys.readouterr().out)


def test_intervals_are_paired_and_over_dialogues(outputs, capsys, tmp_path):
    found = run(compare, capsys, *outputs, "--json")["poor"]["rouge_l"]
    rows = [json.loads((tmp_path / name).read_text())[::3] for name in ("poor", "good")]
    poor, good = (np.array([100 * rouge_l(r["reply"].split(), r["reference"].split()) for r in part]) for part in rows)
    expected = bootstrap((poor - good,), np.mean, method="percentile", rng=0).confidence_interval
    assert found["difference"] == pytest.approx((poor - good).mean())
    assert found["difference_interval"] == pytest.approx(expected, abs=0.8)


def test_seeds_that_disagree_widen_the_interval(outputs):
    good, poor = read_systems(outputs)
    alone, twice, mixed = (found["rouge_l"] for found in compare_groups([[good], [good, good], [good, poor]]))
    worse = compare_groups([[poor]])[0]["rouge_l"]
    assert twice[:2] == (alone.value, pytest.approx(alone.interval))
    assert mixed.value == pytest.approx((alone.value + worse.value) / 2)
    # A quarter of the draws take only the one run, and a quarter only the other.
    assert mixed.interval[0] < worse.value < alone.value < mixed.interval[1]


def test_a_system_does_not_differ_from_itself(outputs, capsys, tmp_path):
    (tmp_path / "copy").write_text((tmp_path / "good").read_text())
    assert run(compare, capsys, outputs[0], tmp_path / "copy", "--json")["copy"]["bleu_2"]["difference_interval"] == [
        0,
        0,
    ]


def test_other_examples_are_refused(outputs, tmp_path):
    (tmp_path / "other").write_text((tmp_path / "good").read_text().replace('"a b c d e f"', '"z"', 1))
    with pytest.raises(UserError, match="record 1 has another reference"):
        compare.main([outputs[0], str(tmp_path / "other")])


def test_references_that_went_through_a_tokenizer_still_pair(outputs, tmp_path, capsys):
    (tmp_path / "lossy").write_text((tmp_path / "good").read_text().replace('"a b c d e f"', '"A, b__unk__ e f"'))
    assert run(compare, capsys, outputs[0], tmp_path / "lossy", "--json").keys() == {"good", "lossy"}


def test_the_report_is_self_contained_and_escaped(outputs, tiny_run, tmp_path):
    compare.main([*outputs, f"--html={tmp_path}/report.html"])
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<b>", "http", "src="))
    compare.main([str(tiny_run), str(tiny_run / "test_replies.jsonl"), f"--html={tmp_path}/report.html"])
    assert all(text in (tmp_path / "report.html").read_text() for text in ("<polyline", "Problem types", "ppl"))


def rate(rows):
    """Prefers the system called good for fluency, the other for identification, and ties on comforting."""
    for row in rows[1:]:
        good = "A" if "good" in row[2] else "b"
        row[4:] = [good, {"A": "B", "b": "a"}[good], " Tie", "", good]
    return rows


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_ratings_there_and_back(outputs, tmp_path, capsys, suffix):
    sheet, key = tmp_path / f"sheet{suffix}", f"--key={tmp_path}/key.json"
    run(human, capsys, "export", *outputs, f"--sheet={sheet}", key, "--items=10")
    if suffix == ".csv":
        rows = list(csv.reader(sheet.read_text("utf-8-sig").splitlines()))
        assert rows[1][1] == "'" + FORMULA
        with sheet.open("w", encoding="utf-8-sig", newline="") as file:  # As a German Excel saves it, sorted.
            csv.writer(file, delimiter=";").writerows([["Ratings"], rate(rows)[0], *sorted(rows[1:]), [""] * 9])
    else:
        book = openpyxl.load_workbook(sheet)
        assert (book.active["B2"].value, book.active["B2"].data_type) == (FORMULA, "s")
        rows = rate([[cell.value for cell in row] for row in book.active.rows])
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row[4:], 5):
                book.active.cell(number, column, value)
        book.save(sheet)
    assert sum("good" in row[2] for row in rows) == 5
    found = run(human, capsys, "report", sheet, key)["criteria"]
    assert found["fluency"] == {
        "win": 100,
        "lose": 0,
        "tie": 0,
        "p_value": pytest.approx(2 / 1024),
        "ratings": 10,
        "unrated": 0,
    }
    assert (found["identification"]["lose"], found["comforting"]["tie"], found["suggestion"]["unrated"]) == (
        100,
        100,
        10,
    )
    with pytest.raises(UserError, match="exists, and may hold"):
        human.main(["export", *outputs, f"--sheet={sheet}", key])
    run(human, capsys, "export", *outputs, f"--sheet={tmp_path}/new.csv", f"{key}2", "--seed=1")
    with pytest.raises(UserError, match="key of another sheet"):
        human.main(["report", str(sheet), f"{key}2"])
