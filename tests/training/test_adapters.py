import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

from glhg_jax import Supporter, UserError
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.inference.likelihood import likelihood_metrics
from glhg_jax.store.bundle import export
from glhg_jax.store.run_files import read_rows
from glhg_jax.studies.experiment import run_experiment
from tests.commands import run
from tests.decoder_only import SETTINGS, open_backbone, write_checkpoint
from tests.oracles import SMALL, random_torch_model
from tests.stand_in_hub import stand_in_hub
from tests.tiny import CONFIG, FLAGS

ADAPTER = SETTINGS | {"model.adapter_rank": 2, "model.predict_strategy": True, "train.learning_rate": 1e-2}
SAID = ["I lost my job.", "I am sorry.", "What do I do?"]


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    write_checkpoint(folder := tmp_path_factory.mktemp("backbone"), "llama")
    return folder


@pytest.fixture(scope="module")
def adapted(backbone, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("adapted") / "run"
    return workdir, run_experiment(CONFIG.updated(ADAPTER | {"model.backbone": backbone}), workdir)


def assert_only_the_adapter_changed(workdir, backbone, settings):
    before = flatten_dict(open_backbone(backbone, settings).params["backbone"], sep="/")
    after = flatten_dict(Supporter.load(workdir).predictor.params["backbone"], sep="/")
    assert {path for path in before if not np.array_equal(before[path], after[path])} == {
        path for path in before if "adapter" in path
    }
    assert "embedding" not in next(workdir.glob("checkpoints/*/params/_METADATA")).read_text()


def test_training_changes_and_stores_only_the_adapter(adapted, backbone):
    workdir, metrics = adapted
    assert_only_the_adapter_changed(workdir, backbone, ADAPTER)
    first, last = (row["validation_ppl"] for row in read_rows(workdir) if "validation_ppl" in row)
    assert last < first
    assert metrics["word_ppl"] > metrics["ppl"]


@pytest.mark.slow
def test_a_sharded_run_scores_as_one_device_does(backbone, tmp_path):
    settings = ADAPTER | {"model.backbone": backbone, "mesh.fsdp": 2, "train.steps": 3, "train.test": False}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    run("train", *FLAGS, *flags, f"--workdir={tmp_path}/run", devices=2)
    supporter = Supporter.load(tmp_path / "run")
    _, batch = supporter.inputs(targets(load_corpus("sample")["validation"], 6))
    metrics, _ = likelihood_metrics(supporter.predictor.manifest, batch, supporter.predictor.score(batch))
    assert metrics["ppl"] == pytest.approx(read_rows(tmp_path / "run")[-1]["validation_ppl"], rel=1e-4)


@pytest.mark.slow
def test_an_encoder_decoder_takes_an_adapter_too(tiny_run, tmp_path):
    folder = tmp_path / "bart"
    random_torch_model("bart", **SMALL | {"vocab_size": 400}).save_pretrained(folder)
    shutil.copy(tiny_run / "tokenizer.json", folder)
    settings = ADAPTER | {"model.backbone": folder, "train.test": False, "train.steps": 3}
    run_experiment(CONFIG.updated(settings), tmp_path / "run")
    assert_only_the_adapter_changed(tmp_path / "run", folder, settings)


def test_a_scale_of_zero_gives_the_backbone_back(adapted, backbone):
    def likelihoods(predictor):
        _, batch = Supporter.load(adapted[0]).inputs([point])
        return predictor.score(batch).token_nll[:, 2:]

    point, off = targets(load_corpus("sample")["test"], 0)[0], Supporter.load(adapted[0], {"model.adapter_scale": 0})
    untrained = open_backbone(backbone, ADAPTER)
    untrained.params["backbone"]["adapter_tokens"] = off.predictor.params["backbone"]["adapter_tokens"]
    np.testing.assert_allclose(likelihoods(off.predictor), likelihoods(untrained), atol=1e-4)
    assert np.abs(likelihoods(Supporter.load(adapted[0]).predictor) - likelihoods(untrained)).max() > 0.01


def test_another_backbone_is_refused(adapted, tmp_path):
    write_checkpoint(tmp_path, "llama", seed=1)
    with pytest.raises(UserError, match="is not the backbone that the adapter was trained on"):
        Supporter.load(adapted[0], {"model.backbone": tmp_path})


def test_an_export_holds_a_backbone_that_only_its_maker_has(adapted, tmp_path):
    export(adapted[0], tmp_path / "export", {})
    record = (tmp_path / "export" / "export.json").read_text()
    assert json.loads(record)["base"] is None
    assert str(tmp_path.parent) not in record
    assert Supporter.load(tmp_path / "export").reply(SAID) == Supporter.load(adapted[0]).reply(SAID)


def test_an_export_names_a_backbone_on_the_hub_and_loads_from_there(adapted, backbone, tmp_path):
    workdir = shutil.copytree(adapted[0], tmp_path / "run")
    record = json.loads((workdir / "run.json").read_text())
    record["base"] |= {"name": "someone/backbone", "revision": "0" * 40}
    (workdir / "run.json").write_text(json.dumps(record))
    (tmp_path / "said.json").write_text(json.dumps({"messages": [{"role": "user", "content": SAID[0]}]}))
    with stand_in_hub({"someone/backbone": backbone, "someone/supporter": tmp_path / "export"}) as address:
        hub = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub")}
        run("export", f"--workdir={workdir}", f"--output={tmp_path}/export", env=hub)
        out, _ = run("generate", "--workdir=someone/supporter", f"--input={tmp_path}/said.json", env=hub)
    assert json.loads(out)["reply"] == Supporter.load(adapted[0]).reply(SAID[0]).text
    stored = safetensors.numpy.load_file(tmp_path / "export" / "model.safetensors")
    assert all("adapter" in path for path in stored if path.startswith("backbone"))
