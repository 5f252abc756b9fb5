import json

import pytest

from glhg_jax import evaluate, sweep
from glhg_jax.base.errors import UserError
from glhg_jax.inference.predictor import Predictor
from tests.commands import contents, json_rows

SAMPLES = "--config.decode.samples=4"


def test_each_setting_scores_as_evaluate_does(tiny_run, tmp_path, capsys):
    sweep.main([f"--workdir={tiny_run}", f"--output={tmp_path}", SAMPLES, "first", "agreed:select.method=consensus"])
    assert capsys.readouterr().out == (tmp_path / "results/tables.md").read_text()
    tables, output = json.loads((tmp_path / "results/tables.json").read_text()), tmp_path / "evaluated.jsonl"
    evaluate.main([f"--workdir={tiny_run}", "--split=validation", SAMPLES, "--select=consensus", f"--output={output}"])
    expected = json.loads(capsys.readouterr().out)
    for name in ("bleu_2", "rouge_l", "distinct_2", "reranked", "pmi", "nist", "commonest_reply"):
        assert tables["agreed"][name]["value"] == pytest.approx(expected[name])
    assert tables["first"]["reranked"]["value"] == 0 < expected["reranked"]
    assert [row["reply"] for row in json_rows(tmp_path / "agreed.jsonl")] == [r["reply"] for r in json_rows(output)]


def test_candidates_are_generated_once_for_each_way_of_decoding(tiny_run, tmp_path, monkeypatch):
    calls, generate = [], Predictor.generate
    monkeypatch.setattr(Predictor, "generate", lambda self, batch: calls.append(1) or generate(self, batch))
    flags = [f"--workdir={tiny_run}", f"--output={tmp_path}", SAMPLES]
    sweep.main([*flags, "a", "b:select.method=consensus", "c:decode.seed=1"])
    assert len(calls) == 2
    sweep.main([*flags, "d: decode.seed=1, select.method=consensus"])
    assert len(calls) == 2
    before = contents(tmp_path)
    for other, cause in [([], "split was 'validation'"), ([f"--results={tmp_path}/new"], "other split")]:
        with pytest.raises(UserError, match=cause):
            sweep.main([*flags, *other, "--split=test", "a"])
    assert contents(tmp_path) == before
    with pytest.raises(UserError, match="a part of"):
        sweep.main([f"--workdir={tiny_run}", f"--output={tiny_run}", "metrics"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["decode.top_p=0.5"], "is not NAME:KEY=VALUE"),
        (["../up:decode.top_p=0.5"], "is not NAME:KEY=VALUE"),
        (["a:decode.top_p"], "is not NAME:KEY=VALUE"),
        (["a", "A"], "two settings"),
        (["a", "b:top_p=0.5"], 'did you mean "decode.top_p"'),
        (["a", "b:train.steps=1"], "is not a decode"),
        (["a", "b:select.method=kernel"], "needs --reranker"),
    ],
)
def test_mistakes_are_refused_before_anything_is_generated(tiny_run, tmp_path, settings, cause):
    with pytest.raises(UserError, match=cause):
        sweep.main([f"--workdir={tiny_run}", f"--output={tmp_path}", *settings])
    assert not list(tmp_path.iterdir())
