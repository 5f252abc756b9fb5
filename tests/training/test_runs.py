import json
import logging
import shutil

import jax
import numpy as np
import pytest
from etils import epath
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from glhg_jax import evaluate, export
from glhg_jax.base.errors import UserError
from glhg_jax.data.corpus import SAMPLE
from glhg_jax.store.checkpoints import Checkpoints
from glhg_jax.studies.experiment import run_experiment
from glhg_jax.training import loop
from glhg_jax.training.lock import Lease, LocalLock
from tests.commands import best_params, contents, json_rows, losses
from tests.tiny import CONFIG

QUICK = CONFIG.updated({"train.test": False})


@pytest.fixture
def copy(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "copy")


def steps_of(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir() if path.name.isdigit())


def assert_same_run(a, b):
    assert [row["step"] for row in json_rows(a / "metrics.jsonl")] == list(range(1, 13))
    assert losses(a) == losses(b)
    jax.tree.map(np.testing.assert_array_equal, best_params(a), best_params(b))


def scores(capsys, *flags):
    evaluate.main(list(flags))
    return json.loads(capsys.readouterr().out)


def test_what_a_run_leaves(tiny_run, capsys):
    rows = json_rows(tiny_run / "metrics.jsonl")
    assert rows[-1]["loss"] < rows[0]["loss"]
    assert [row["step"] for row in rows if "validation_ppl" in row] == [6, 12]
    events = EventAccumulator(str(tiny_run / "tensorboard")).Reload().Scalars("loss")
    assert {event.step: event.value for event in events} == losses(tiny_run)
    assert steps_of(tiny_run) == [6, 8, 12]
    stored = json.loads((tiny_run / "test_metrics.json").read_text())
    assert scores(capsys, f"--workdir={tiny_run}") == stored
    from_file = scores(capsys, f"--generations={tiny_run}/test_replies.jsonl")
    assert from_file == pytest.approx({name: stored[name] for name in from_file})


def test_every_example_counts_once_whatever_the_batch(tiny_run, capsys):
    whole = scores(capsys, f"--workdir={tiny_run}")
    assert whole["examples"] == 48
    assert scores(capsys, f"--workdir={tiny_run}", "--config.mesh.eval_batch_size=2") == pytest.approx(whole, rel=1e-6)


@pytest.mark.parametrize("damage", ["flip", "truncate", "metadata", "remove"])
def test_a_damaged_newest_checkpoint_loses_nothing_older(tiny_run, copy, caplog, damage):
    newest = copy / "checkpoints" / "12"
    largest = max((path for path in (newest / "params").rglob("*") if path.is_file()), key=lambda p: p.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    {
        "flip": lambda: largest.write_bytes(data),
        "truncate": lambda: largest.write_bytes(data[:100]),
        "metadata": lambda: (newest / "_CHECKPOINT_METADATA").write_text("{"),
        "remove": lambda: shutil.rmtree(newest / "optimizer"),
    }[damage]()
    with (copy / "metrics.jsonl").open("a") as file:
        file.write('{"step": 13, "lo')
    run_experiment(QUICK, copy)
    assert "checkpoint of step 12 is damaged" in caplog.text
    assert_same_run(copy, tiny_run)


def test_when_all_are_damaged_nothing_is_moved(copy):
    for step in steps_of(copy):
        shutil.rmtree(copy / "checkpoints" / str(step) / "optimizer")
    before = contents(copy)
    with pytest.raises(UserError, match="none of the checkpoints"):
        run_experiment(QUICK, copy)
    assert contents(copy) == before


def test_raising_the_steps_continues_and_the_best_outlives_worse_ones(copy, monkeypatch, caplog):
    monkeypatch.setattr("glhg_jax.training.job.likelihood_metrics", lambda *_: ({"ppl": 1e6}, []))
    run_experiment(QUICK.updated({"train.steps": 24, "train.profile_step": 15}), copy)
    assert json_rows(copy / "metrics.jsonl")[12]["learning_rate"] == pytest.approx(3e-3 * 12 / 22)
    assert list(losses(copy)) == list(range(1, 25))
    assert steps_of(copy) == [12, 20, 24]
    assert not (copy / "test_metrics.json").exists()
    assert list(copy.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
    with caplog.at_level(logging.INFO, "glhg_jax"):
        best_params(copy)
    assert "Loaded step 12" in caplog.text


def test_a_non_finite_loss_leaves_the_last_good_checkpoint(tiny_run, tmp_path, monkeypatch):
    schedule = loop.learning_rate
    with monkeypatch.context() as patch:
        patch.setattr(
            loop, "learning_rate", lambda config, step, steps: 1e30 if step == 7 else schedule(config, step, steps)
        )
        with pytest.raises(UserError, match="not finite at step 8; the checkpoint of step 6 is intact"):
            run_experiment(QUICK, tmp_path)
    run_experiment(QUICK, tmp_path)
    assert_same_run(tmp_path, tiny_run)


def test_another_run_is_refused_and_left_untouched(copy, tmp_path):
    corpus, intentions = tmp_path / "corpus.jsonl", tmp_path / "intentions.jsonl"
    corpus.write_text(SAMPLE.read_text().replace("Hello.", "Hey."))
    before = contents(copy)
    for change, message in [
        ({"train.learning_rate": 0.5}, "train.learning_rate was 0.003 and is now 0.5"),
        ({"data.source": corpus}, "content of its corpus differs"),
        ({"train.steps": 8}, "is at step 12, past the 8 steps"),
    ]:
        with pytest.raises(UserError, match=message):
            run_experiment(QUICK.updated(change), copy)
    lock = LocalLock(epath.Path(copy))
    with pytest.raises(UserError, match="in use by another trainer"):
        run_experiment(QUICK.updated({"train.steps": 20}), copy)
    lock.release()
    assert contents(copy) == before

    corpus.write_text(SAMPLE.read_text().replace('"intention"', '"note"'))
    intentions.write_text('{"utterance": "hello.", "intention": "to talk"}')
    tabled = QUICK.updated({"data.source": corpus, "intentions.table": intentions, "train.steps": 1})
    run_experiment(tabled, tmp_path / "tabled")
    intentions.write_text('{"utterance": "hello.", "intention": "to greet"}')
    with pytest.raises(UserError, match="content of its intention table differs"):
        run_experiment(tabled, tmp_path / "tabled")


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("theirs")
    with pytest.raises(UserError, match=r"not a run directory, but holds metrics\.jsonl"):
        run_experiment(QUICK, tmp_path)


def test_a_lease_is_refused_while_it_beats_and_lapses_when_it_stops(tmp_path):
    folder = epath.Path(tmp_path)
    holder = Lease(folder, beat=0.05)
    with pytest.raises(UserError, match="in use"):
        Lease(folder, beat=0.3)
    holder.release()
    (folder / ".lease").write_text("a killed trainer")
    heir = Lease(folder, beat=0.05)
    heir.check()
    while heir._thread.is_alive():
        (folder / ".lease").write_text("a usurper")
        heir._thread.join(0.02)
    with pytest.raises(UserError, match="taken over"):
        heir.check()


def test_an_export_stands_in_for_its_run(tiny_run, tmp_path, capsys):
    folder = tmp_path / "export"
    export.main([f"--workdir={tiny_run}", f"--output={folder}"])
    assert {path.name for path in folder.iterdir()} == {
        "export.json",
        "model.safetensors",
        "tokenizer.json",
        "stock_phrases.json",
    }  # And no table of a corpus that is not public.
    assert scores(capsys, f"--workdir={folder}") == scores(capsys, f"--workdir={tiny_run}")
    with pytest.raises(UserError, match="is not empty"):
        export.main([f"--workdir={tiny_run}", f"--output={folder}"])
    run_experiment(
        QUICK.updated({"train.init_from": folder, "train.steps": 1, "train.learning_rate": 0}), tmp_path / "child"
    )
    jax.tree.map(np.testing.assert_array_equal, best_params(tmp_path / "child"), best_params(tiny_run))


@pytest.mark.slow
def test_a_strategy_baseline_from_another_runs_weights(tiny_run, tmp_path):
    joint = {"model.reasoner": "none", "model.predict_strategy": True, "train.init_from": tiny_run}
    metrics = run_experiment(CONFIG.updated(joint | {"train.steps": 1, "train.learning_rate": 0}), tmp_path)
    child, parent = (best_params(run)["backbone"]["embedding"] for run in (tmp_path, tiny_run))
    np.testing.assert_array_equal(child[: len(parent)], parent)
    assert len(child) == len(parent) + 7
    assert "problem_accuracy" not in metrics
    counts = [[row["token_num"] for row in json_rows(run / "test_replies.jsonl")] for run in (tmp_path, tiny_run)]
    assert counts[0] == counts[1]  # The strategy token is not counted.
    assert Checkpoints(epath.Path(tmp_path / "checkpoints")).steps == [1]


@pytest.mark.slow
def test_bfloat16_trains_and_decodes_close_to_float32(tiny_run, tmp_path):
    metrics = run_experiment(CONFIG.updated({"mesh.precision": "bfloat16"}), tmp_path)
    assert losses(tmp_path) != losses(tiny_run)
    assert losses(tmp_path) == pytest.approx(losses(tiny_run), rel=0.02)
    assert metrics["ppl"] == pytest.approx(json.loads((tiny_run / "test_metrics.json").read_text())["ppl"], rel=0.005)


@pytest.mark.parametrize(
    "ablation",
    [
        {"model.use_situation": False, "model.graph_residual": False},
        {"model.use_intention": False, "model.problem_weight": 0},
    ],
)
@pytest.mark.slow
def test_ablations_train_without_a_problem_type_loss(tmp_path, ablation):
    run_experiment(QUICK.updated(ablation), tmp_path)
    rows = json_rows(tmp_path / "metrics.jsonl")
    assert rows[-1]["loss"] < rows[0]["loss"]
    assert not any(row["problem_nll"] for row in rows)
    assert best_params(tmp_path).keys() == {"backbone", "reasoner"}
