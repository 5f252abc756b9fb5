"""What users stored with a release must open in every later one. Never regenerate these folders: add new ones."""

import json
import shutil

import pytest

from glhg_jax import Supporter, UserError, evaluate
from glhg_jax.data.corpus import load_corpus
from glhg_jax.evaluation import Examples
from glhg_jax.experiment import run_experiment
from glhg_jax.files import locate
from glhg_jax.manifest import Manifest
from glhg_jax.metrics.generations import generation_metrics
from glhg_jax.studies.results import Result, origin_of
from tests.commands import ROOT, losses

STORED = ROOT / "tests" / "stored"
CORPUS = STORED / "corpus_v1.jsonl"


@pytest.mark.parametrize("name", ["run_v1", "export_v1"])
def test_stored_models_score_as_they_did(name, capsys):
    evaluate.main([f"--workdir={STORED / name}", f"--config.data.source={CORPUS}"])
    expected = json.loads((STORED / "run_v1" / "test_metrics.json").read_text())
    assert json.loads(capsys.readouterr().out) == pytest.approx(expected, rel=1e-4)


def test_a_stored_run_resumes(tmp_path):
    workdir = shutil.copytree(STORED / "run_v1", tmp_path / "run")
    changes = {"data.source": CORPUS, "intentions.table": STORED / "run_v1" / "intentions.json", "train.steps": 6}
    run_experiment(Manifest.read(workdir).config.updated(changes | {"train.test": False}), workdir)
    assert list(losses(workdir)) == [1, 2, 3, 4, 5, 6]
    assert losses(workdir).items() >= losses(STORED / "run_v1").items()


def test_a_stored_result_is_recognised_and_scores_as_it_did():
    result, config = Result(locate(STORED / "result_v1")), Manifest.read(STORED / "run_v1").config
    examples = Examples.of(load_corpus(str(CORPUS)), "test", 0, config.data.stand_in_words)
    result.refuse_if_different(origin_of(config, examples))
    expected = json.loads((STORED / "run_v1" / "test_metrics.json").read_text())
    found = generation_metrics(result.system(examples).generations)
    assert found == pytest.approx({name: expected[name] for name in found}, rel=1e-5)


def test_a_later_format_is_refused(tmp_path):
    folder = shutil.copytree(STORED / "export_v1", tmp_path / "export")
    (folder / "export.json").write_text((folder / "export.json").read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(UserError, match="format version 99"):
        Supporter.load(folder)
