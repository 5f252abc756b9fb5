import json

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from nltk.metrics import f_measure

from glhg_jax import Supporter, UserError, compare, evaluate
from glhg_jax.data.corpus import SAMPLE
from glhg_jax.data.dialogue import targets
from glhg_jax.data.readers import read_dialogues
from glhg_jax.inference.predictor import Predictor
from glhg_jax.metrics.labels import confusion, macro_f1
from glhg_jax.serving.app import make_app
from glhg_jax.studies.experiment import run_experiment
from tests.commands import json_rows
from tests.tiny import CONFIG, random_params

SAID = "I lost my job."


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The sample, with its commonest strategy renamed to self-disclosure."""
    folder = tmp_path_factory.mktemp("strategies")
    (folder / "corpus.jsonl").write_text(SAMPLE.read_text().replace('"question"', '"Self-disclosure"'))
    settings = {"model.predict_strategy": True, "data.source": folder / "corpus.jsonl", "train.steps": 60}
    run_experiment(
        CONFIG.updated(settings | {"train.checkpoint_every": 60, "train.validate_every": 60}), folder / "run"
    )
    return folder / "run"


def used(reply):
    return {candidate.strategy for candidate in reply.candidates}


@pytest.mark.parametrize("method", ["sample", "beam"])
def test_forcing_and_barring(run, method):
    supporter = Supporter.load(run, {"decode.method": method, "decode.samples": 20, "decode.temperature": 2})
    free, known = supporter.reply(SAID), supporter.predictor.manifest.strategies
    forced = [supporter.with_decoding(strategy=name.title()).reply(SAID) for name in known]
    assert [used(reply) for reply in forced] == [{name} for name in known]
    assert len({reply.candidates[0].log_prob for reply in forced}) == len(known)
    barred = supporter.with_decoding(barred_strategies=f"{free.strategy}, others").reply(SAID)
    assert used(barred) <= set(known) - {free.strategy, "others"}
    assert {reply.predicted_strategy for reply in (*forced, barred)} == {free.predicted_strategy}


def test_the_prediction_is_the_likeliest_token_under_teacher_forcing(run):
    trained = (supporter := Supporter.load(run)).predictor
    predictor = Predictor(trained.manifest, random_params(trained.manifest.model()), trained.mesh)
    _, batch = supporter.inputs(targets(read_dialogues(SAMPLE), 0)[:16])
    costs = [
        predictor.score(batch._replace(target=np.full_like(batch.target, token))).token_nll[:, 0]
        for token in predictor.manifest.rules().strategies
    ]
    expected = [predictor.manifest.strategies[index] for index in np.argmin(costs, 0)]
    assert [item.predicted_strategy for item in predictor.generate(batch)] == expected


def test_mistakes(run, tiny_run):
    with pytest.raises(UserError, match='"joke" is not a strategy of this model; choose from'):
        Supporter.load(run, {"decode.strategy": "joke"})
    with pytest.raises(UserError, match="leaves no strategy"):
        Supporter.load(run, {"decode.strategy": "others", "decode.barred_strategies": "others"})
    with pytest.raises(UserError, match="need a model trained with"):
        Supporter.load(tiny_run, {"decode.strategy": "others"})


def test_chat_bars_self_disclosure_and_a_request_cannot_lift_that(run):
    allowed = Supporter.load_for_chat(run, {"decode.barred_strategies": ""}, patterns_only=True)
    assert any("self-disclosure" in used(allowed.with_decoding(seed=seed).reply("Hello.")) for seed in range(20))
    client = TestClient(make_app(Supporter.load_for_chat(run, patterns_only=True)), "http://localhost")

    def ask(**glhg):
        return client.post(
            "/v1/chat/completions", json={"messages": [{"role": "user", "content": "Hello."}], "glhg": glhg}
        )

    for answer in (ask(), ask(barred_strategies=["others"])):
        assert "self-disclosure" not in {candidate["strategy"] for candidate in answer.json()["glhg"]["candidates"]}
    assert ask(strategy="others").json()["glhg"]["strategy"] == "others"
    assert [ask(strategy=name).status_code for name in ("self-disclosure", "joke", 5)] == [400] * 3


def test_every_command_gives_the_same_scores(run, tmp_path, capsys):
    rows, stored = json_rows(run / "test_replies.jsonl"), json.loads((run / "test_metrics.json").read_text())
    right = [row["predicted_strategy"] == row["true_strategy"] for row in rows]
    assert stored["strategy_accuracy"] == pytest.approx(100 * np.mean(right))
    evaluate.main([f"--generations={run / 'test_replies.jsonl'}"])
    from_file = json.loads(capsys.readouterr().out)
    compare.main([str(run), str(run / "test_replies.jsonl"), f"--html={tmp_path / 'report.html'}"])
    table = {
        line.split()[0]: line.split()[1] for line in capsys.readouterr().out.splitlines() if line[:9] == "strategy_"
    }
    assert table == {name: f"{stored[name]:.2f}" for name in ("strategy_accuracy", "strategy_macro_f1")}
    assert all(from_file[name] == stored[name] for name in table)
    assert "<h2>Strategies: run</h2>" in (tmp_path / "report.html").read_text()


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abd")), min_size=1))
def test_macro_f1_is_the_mean_of_nltks_f_measures(pairs):
    def places(side, label):
        return {index for index, pair in enumerate(pairs) if pair[side] == label}

    each = [f_measure(places(0, label), places(1, label)) or 0 for label in set(sum(pairs, ()))]
    assert macro_f1(confusion(pairs)) == pytest.approx(100 * np.mean(each))
