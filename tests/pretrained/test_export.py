import dataclasses
import json

import jax
import numpy as np
import peft
import pytest
import torch
import transformers
from etils import epath
from flax.traverse_util import flatten_dict

from glhg_jax import UserError, export
from glhg_jax.base.hub import Repository
from glhg_jax.data.batch import PAD
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.model.generator import initial_params
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.ops.prefix_tree import PrefixTree
from glhg_jax.model.transformer.decoder_only import one_pass
from glhg_jax.pretrained.backbone import scratch_backbone
from glhg_jax.pretrained.families import read_architecture
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.saved import load_params, read_manifest, write_export
from glhg_jax.store.state import divided
from glhg_jax.training.origin import new_model
from tests.decoder_only import write_checkpoint
from tests.oracles import SMALL, random_tokens, relative_error
from tests.tiny import CONFIG

PLAIN = CONFIG.updated({"model.reasoner": "none", "mesh.precision": "float32", "data.history_length": 96})
SOURCE, TARGET = random_tokens(100)


def trained(folder, manifest):
    """An export whose every trained parameter is random."""
    model, random = manifest.model(), np.random.default_rng(0)
    shapes = divided(model, jax.eval_shape(lambda: initial_params(model, jax.random.key(0))))[0]
    arrays = {
        path: path.endswith("scale") + 0.2 * random.standard_normal(x.shape, np.float32)
        for path, x in flatten_dict(shapes, sep="/").items()
    }
    folder.mkdir()
    write_export(epath.Path(folder), manifest, arrays)
    return folder


def from_config(settings):
    corpus = load_corpus("sample")
    return new_model(PLAIN.updated(settings), corpus, targets(corpus["train"], 0), make_mesh())[0]


def our_logits(folder):
    def forward(model):
        if model.architecture.decoder_only:
            tree = PrefixTree.of([TARGET], None, None)
            states = one_pass(model.backbone, tree, None).states
            return model.backbone.logits(tree.read(states, np.broadcast_to(np.arange(TARGET.shape[1]), TARGET.shape)))
        memory = model.backbone.encode([SOURCE])[0]
        return model.backbone.decode(TARGET, memory, SOURCE != PAD, Packing.of(TARGET != PAD, None, None))

    manifest = read_manifest(folder, {"mesh.precision": "float32"})
    params = load_params(folder, manifest, make_mesh())
    return np.asarray(jax.jit(lambda p: manifest.model().apply({"params": p}, method=forward))(params))


@torch.no_grad()
def their_logits(model):
    source, target = torch.tensor(SOURCE), torch.tensor(TARGET)
    if not model.config.is_encoder_decoder:
        return model(input_ids=target).logits.numpy()
    return model(input_ids=source.clamp(min=0), attention_mask=source != PAD, decoder_input_ids=target).logits.numpy()


def exported(run, layout, *flags):
    export.main([f"--workdir={run}", f"--output={run.parent / layout}", f"--format={layout}", *flags])
    assert str(run.parent) not in "".join(f.read_text() for f in (run.parent / layout).glob("*.[jm][sd]*"))
    return run.parent / layout


def loaded(kind, folder):
    model, notes = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(notes.values())
    return model


@pytest.mark.parametrize("name", ["gpt2", "llama", "llama3"])
def test_an_adapter_gives_the_same_logits_in_peft_and_merged(name, tmp_path):
    base, _ = write_checkpoint(tmp_path / "base", name)
    settings = {"model.backbone": str(tmp_path / "base"), "model.adapter_rank": 4, "model.adapter_scale": 0.3}
    run = trained(tmp_path / "run", from_config(settings))
    ours = our_logits(run)
    assert relative_error(ours, their_logits(base)) > 0.1
    assert relative_error(ours, their_logits(peft.PeftModel.from_pretrained(base, exported(run, "peft")))) < 1e-4
    merged = loaded(transformers.AutoModelForCausalLM, exported(run, "transformers"))
    assert relative_error(ours, their_logits(merged)) < 1e-4
    assert "PeftModel.from_pretrained" in (tmp_path / "peft" / "README.md").read_text()


@pytest.mark.parametrize("family", ["bart", "blenderbot-small"])
def test_an_encoder_decoder_gives_the_same_logits(family, tmp_path):
    transformers.AutoConfig.for_model(family, scale_embedding=True, **SMALL).save_pretrained(tmp_path / "base")
    tokenizer = scratch_backbone(PLAIN, load_corpus("sample")["train"]).tokenizer
    shape = read_architecture(Repository(str(tmp_path / "base")))
    run = trained(tmp_path / "run", Manifest(PLAIN.updated({"model.backbone": "moved"}), shape, tokenizer))
    with pytest.raises(UserError, match="with --backbone"):
        exported(run, "transformers")
    folder = exported(run, "transformers", f"--backbone={tmp_path / 'base'}")
    assert relative_error(our_logits(run), their_logits(loaded(transformers.AutoModelForSeq2SeqLM, folder))) < 1e-4


def test_a_model_from_scratch_takes_its_tokenizer_along(tmp_path):
    manifest = from_config({})
    folder = exported(run := trained(tmp_path / "run", manifest), "transformers")
    assert relative_error(our_logits(run), their_logits(loaded(transformers.AutoModelForSeq2SeqLM, folder))) < 1e-4
    text = "I can't sleep, Zoë!"
    assert transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids == manifest.tokenizer.encode([text])[0]
    with pytest.raises(UserError, match="has no adapter"):
        exported(run, "peft")


def test_a_graph_and_strategies_are_left_out_only_on_request(tmp_path):
    manifest = dataclasses.replace(from_config({"model.reasoner": "graph"}), strategies=("others", "question"))
    run = trained(tmp_path / "run", manifest)
    with pytest.raises(UserError, match=r"reasoner and strategy tokens .* --backbone-only"):
        exported(run, "transformers")
    folder = exported(run, "transformers", "--backbone-only")
    assert "It lacks the reasoner" in (folder / "README.md").read_text()
    assert json.loads((folder / "config.json").read_text())["vocab_size"] == manifest.architecture.vocab_size
    loaded(transformers.AutoModelForSeq2SeqLM, folder)
