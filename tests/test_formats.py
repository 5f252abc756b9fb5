"""What users stored with a release must open in every later one. Never regenerate these folders: add new ones."""

import json
import shutil

import pytest

from glhg_jax import Supporter, UserError, evaluate
from glhg_jax.base.files import locate
from glhg_jax.config import DataConfig, SelectionConfig
from glhg_jax.data.corpus import corpus_for
from glhg_jax.metrics.generations import generation_metrics
from glhg_jax.selection.phrases import read_stock
from glhg_jax.store.manifest import Manifest
from glhg_jax.studies.evaluation import Examples
from glhg_jax.studies.experiment import run_experiment
from glhg_jax.studies.results import Result, origin_of
from tests.commands import ROOT, losses

STORED = ROOT / "tests" / "stored"
CORPUS = STORED / "corpus_v1.jsonl"
MOVED = {"data.source": CORPUS, "intentions.table": STORED / "run_v1" / "intentions.json"}


@pytest.mark.parametrize("name", ["run_v1", "export_v1", "export_v2"])
def test_stored_models_score_as_they_did(name, capsys):
    evaluate.main([f"--workdir={STORED / name}", f"--config.data.source={CORPUS}"])
    expected = json.loads((STORED / "run_v1" / "test_metrics.json").read_text())
    found = json.loads(capsys.readouterr().out)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_a_stored_export_keeps_an_extensions_setting():
    assert Supporter.load(STORED / "export_v2").config.select.added_later == 0.25


def test_a_stored_run_resumes(tmp_path):
    workdir = shutil.copytree(STORED / "run_v1", tmp_path / "run")
    run_experiment(Manifest.read(workdir).config.updated(MOVED | {"train.steps": 6, "train.test": False}), workdir)
    assert list(losses(workdir)) == [1, 2, 3, 4, 5, 6]
    assert losses(workdir).items() >= losses(STORED / "run_v1").items()


def test_a_model_without_stock_phrases_chats_and_its_run_gains_them(tmp_path):
    select = Supporter.load_for_chat(STORED / "export_v1", patterns_only=True).config.select
    assert (select.method, select.stock_penalty) == ("specific", 0)
    with pytest.raises(UserError, match="glhg train adds"):
        Supporter.load_for_chat(STORED / "export_v1", {"select.stock_penalty": 1}, patterns_only=True)
    workdir = shutil.copytree(STORED / "run_v1", tmp_path / "run")
    run_experiment(Manifest.read(workdir).config.updated(MOVED | {"train.test": False}), workdir)
    assert losses(workdir) == losses(STORED / "run_v1")
    assert (
        Supporter.load_for_chat(workdir, patterns_only=True).config.select.stock_penalty
        == SelectionConfig().stock_penalty
    )


def test_stored_stock_phrases_open():
    assert read_stock(STORED / "stock_phrases_v1.json") == {"i'm sorry", "sorry to", "très bien"}


def test_a_stored_result_is_recognised_and_scores_as_it_did():
    result, config = Result(locate(STORED / "result_v1")), Manifest.read(STORED / "run_v1").config
    examples = Examples.of(
        corpus_for(DataConfig(str(CORPUS)), result.origin()["corpus"]), "test", 0, config.data.stand_in_words
    )
    result.refuse_if_different(origin_of(config, examples))
    expected = json.loads((STORED / "run_v1" / "test_metrics.json").read_text())
    found = generation_metrics(result.system(examples).generations)
    assert found == pytest.approx({name: expected[name] for name in found}, rel=1e-5)


def test_a_later_format_is_refused(tmp_path):
    folder = shutil.copytree(STORED / "export_v1", tmp_path / "export")
    (folder / "export.json").write_text((folder / "export.json").read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(UserError, match="format version 99"):
        Supporter.load(folder)
