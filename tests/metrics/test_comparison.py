import dataclasses
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy.stats import bootstrap

from glhg_jax import compare
from glhg_jax.base.errors import UserError
from glhg_jax.metrics import intervals
from glhg_jax.metrics.comparison import Comparison
from glhg_jax.metrics.generations import all_metrics
from glhg_jax.metrics.intervals import Estimate, compare_groups
from glhg_jax.metrics.systems import read_systems
from glhg_jax.metrics.text import rouge_l
from glhg_jax.studies.tables import Tables
from tests.metrics.outputs import good_and_poor, printed, printed_json, write_outputs


@pytest.fixture
def outputs(tmp_path):
    return good_and_poor(tmp_path)


def test_intervals_are_paired_and_over_dialogues(outputs, capsys):
    found = printed_json(compare, capsys, outputs[0], "--json", outputs[1])["poor"]["rouge_l"]
    good, poor = (
        np.array([100 * rouge_l(g.reply.split(), g.reference.split()) for g in system.generations[::3]])
        for system in read_systems(outputs)
    )
    expected = bootstrap((poor - good,), np.mean, method="percentile", rng=0).confidence_interval
    assert found["difference"] == pytest.approx((poor - good).mean())
    assert found["difference_interval"] == pytest.approx(expected, abs=0.8)


def test_the_scores_are_those_of_evaluate(tmp_path):
    system = read_systems(good_and_poor(tmp_path, 6))[0]
    varied = [dataclasses.replace(g, reference=f"{g.reference[: 2 * g.turn]} {g.dialogue}") for g in system.generations]
    found, expected = intervals.compare([dataclasses.replace(system, generations=varied)], 10)[0], all_metrics(varied)
    assert {"meteor", "cider", "unigram_f1"} <= found.keys()
    assert {name: estimate.value for name, estimate in found.items()} == pytest.approx({n: expected[n] for n in found})


def test_seeds_that_disagree_widen_the_interval(outputs):
    good, poor = read_systems(outputs)
    groups = [[good], [good, good], [good, poor], [poor]]
    alone, twice, mixed, worse = (found["rouge_l"] for found in compare_groups(groups, 400))
    assert twice[:2] == (alone.value, pytest.approx(alone.interval))
    assert twice.clear_sign == 0
    assert mixed.value == pytest.approx((alone.value + worse.value) / 2)
    # A quarter of the draws take only the one run, and a quarter only the other.
    assert mixed.interval[0] < worse.value < alone.value < mixed.interval[1]


@pytest.mark.parametrize("dialogues", [1, 4, 5])
def test_an_interval_needs_five_dialogues(tmp_path, capsys, dialogues):
    text = printed(
        compare, capsys, *good_and_poor(tmp_path, dialogues), f"--html={tmp_path}/a", f"--latex={tmp_path}/b"
    )
    assert ("[" in text) == ("95%" in text) == ("95%" in (tmp_path / "a").read_text()) == (dialogues == 5)
    assert (r"95\%" in (tmp_path / "b").read_text()) == (dialogues == 5)


def test_a_score_that_few_dialogues_have_gets_no_interval(outputs):
    system = read_systems(outputs)[0]
    few = [g if int(g.dialogue) < 4 else dataclasses.replace(g, true_problem_type="") for g in system.generations]
    found = intervals.compare([dataclasses.replace(system, generations=few)], 50)[0]
    assert found["rouge_l"].interval
    assert found["problem_accuracy"].interval is None


def test_findings_follow_each_scores_direction(outputs, tmp_path):
    good, poor = outputs
    systems = read_systems([poor, good, shutil.copy(poor, tmp_path / "copy")])
    lead, better, same = Comparison(systems).findings()
    assert lead.system == better.system == 1
    assert lead.text.startswith("is better than every other system on Perplexity, BLEU-1")
    assert better.text.startswith("is better than A on Perplexity, BLEU-1")
    assert "Length" not in better.text
    assert same.text.startswith("is not shown to be better or worse than A.")
    assert "worse than A on Perplexity, BLEU-1" in Comparison(systems[1:]).findings()[0].text


def test_a_part_is_scored_like_a_file_of_its_examples(outputs):
    systems = read_systems(outputs)
    parts = Comparison(systems).breakdowns()
    assert [(part.label, part.examples) for part in parts["turn"]] == [
        ("1 to 5", 40),
        ("6 to 10", 40),
        ("11 to 15", 40),
    ]
    assert [(part.label, part.examples) for part in parts["strategy"]] == [("information", 80), ("question", 40)]
    jobs = [[g for g in system.generations if g.true_problem_type == "job"] for system in systems]
    found = next(part for part in parts["problem type"] if part.label == "job").estimates[1]["bleu_2"]
    assert found.difference == pytest.approx(all_metrics(jobs[1])["bleu_2"] - all_metrics(jobs[0])["bleu_2"])


def test_other_examples_are_refused(outputs, tmp_path):
    (tmp_path / "other").write_text((tmp_path / "good").read_text().replace('"a b c d e f"', '"z"', 1))
    with pytest.raises(UserError, match="record 1 has another reference"):
        compare.main([outputs[0], str(tmp_path / "other")])


def test_references_that_went_through_a_tokenizer_still_pair(tmp_path, capsys):
    good = write_outputs(tmp_path / "good", 6, 2)
    (tmp_path / "lossy").write_text((tmp_path / "good").read_text().replace('"a b c d e f"', '"A, b__unk__ e f"'))
    assert printed_json(compare, capsys, good, tmp_path / "lossy", "--json").keys() == {"good", "lossy"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--names", "x", "x"], "2 different names"),
        (["--config.train.steps=1"], "no effect"),
        (["--samples=1"], "html"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(flags, message):
    with pytest.raises(UserError, match=message):
        compare.main(["one", "two", *flags])


def test_names_stay_text_in_latex(tmp_path):
    found = {"ppl": Estimate(20, (19, 21), -1, (-2, -0.5)), "problem_accuracy": Estimate(50)}
    rows = [(r"[1] \input{x} 5% a_b & $c^2 #~" + "n" * 40, found), ("*In the paper*", {"ppl": Estimate(15.67)})]
    Tables({"Scores & more": rows}, {"Differences": rows[:1]}, "", "").write(tmp_path, {})
    text = (tmp_path / "tables.tex").read_text()
    assert r"{}[1] \textbackslash{}input\{x\} 5\% a\_\allowbreak{}b \& \$c\textasciicircum{}2 \#" in text
    assert all(part in text for part in (r"\itshape{}In the paper", r"PPL$\downarrow$", r"$-1.00$\rlap{$^{*}$}"))
    if shutil.which("pdflatex"):
        (tmp_path / "a.tex").write_text(
            rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{text}" + r"\end{document}"
        )
        log = subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, check=True)
        assert not re.search(b"Overfull", log.stdout)
