"""What a run directory says stays true when settings, parents and corpora change."""

import json
import shutil
import time

import jax
import pytest

from glhg_jax import Supporter, evaluate
from glhg_jax.base.errors import UserError
from glhg_jax.base.files import locate
from glhg_jax.data.corpus import load_corpus
from glhg_jax.devices import runtime
from glhg_jax.store.bundle import export
from glhg_jax.studies.experiment import run_experiment
from glhg_jax.training.lock import Lease
from tests.commands import losses
from tests.tiny import CONFIG


def test_a_finished_run_records_the_settings_of_its_results(tiny_run, tmp_path):
    workdir, hot = shutil.copytree(tiny_run, tmp_path / "run"), CONFIG.updated({"decode.temperature": 2})
    run_experiment(hot, workdir)
    assert Supporter.load(workdir).config.decode == hot.decode
    run_experiment(CONFIG.updated({"train.test": False}), workdir)
    assert not list(workdir.glob("test_*"))


def test_a_parent_may_move_but_not_be_another(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(tiny_run, "parent", {})

    def train(parent, steps):
        run_experiment(CONFIG.updated({"train.init_from": parent, "train.steps": steps, "train.test": False}), "child")

    train("parent", 1)
    shutil.move("parent", "moved")
    train("parent", 1)
    train("moved", 2)
    assert list(losses(tmp_path / "child")) == [1, 2]
    export(tmp_path / "child", "other", {})
    with pytest.raises(UserError, match=r"train\.init_from was"):
        train("other", 3)


def test_dialogues_that_were_trained_on_are_not_scored_as_test(tiny_run, tmp_path, capsys):
    corpus = load_corpus("sample")
    splits = {"train": corpus["train"][:1], "dev": corpus["validation"], "test": [*corpus["train"], *corpus["test"]]}
    for name, dialogues in splits.items():
        rows = [
            {
                "situation": dialogue.situation,
                "dialog": [{"speaker": ["sys", "usr"][t.seeker], "text": t.text.upper()} for t in dialogue.turns],
            }
            for dialogue in dialogues
        ]
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
    evaluate.main([f"--workdir={tiny_run}", f"--config.data.source={tmp_path}"])
    assert json.loads(capsys.readouterr().out)["examples"] == 4 * len(corpus["test"])


def test_a_slice_without_a_coordinator_is_refused(monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    with pytest.raises(UserError, match="GLHG_DISTRIBUTED=auto"):
        runtime.start()


def test_a_lease_outlives_any_error_of_its_bucket(tmp_path, monkeypatch):
    lease = Lease(locate(tmp_path), beat=0.01)
    with monkeypatch.context() as patch:
        patch.setattr(lease, "_read", lambda: 1 / 0)
        time.sleep(0.1)
    before = (tmp_path / ".lease").stat().st_mtime_ns
    time.sleep(0.3)
    assert (tmp_path / ".lease").stat().st_mtime_ns > before
    lease.release()
