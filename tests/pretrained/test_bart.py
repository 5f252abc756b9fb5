import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

from glhg_jax.base.errors import UserError
from tests.oracles import SMALL, load_plain, our_logits, random_tokens, random_torch_model, relative_error, torch_logits

FLAX_CHECKPOINT = Path(__file__).parents[1] / "stored" / "flax_blenderbot_small"


def error_against(model, folder):
    tokens = random_tokens(model.config.vocab_size)
    error = relative_error(our_logits(folder, *tokens), torch_logits(model, *tokens))
    print(f"relative error {error:.1e}")
    return error


def test_real_bart_base(bart_base):
    assert error_against(transformers.BartForConditionalGeneration.from_pretrained(bart_base), bart_base) < 1e-4


def test_full_size_blenderbot_small(tmp_path):
    model = random_torch_model("blenderbot-small", 0.05, vocab_size=54944, scale_embedding=True)
    assert round(model.num_parameters() / 1e6, 1) == 87.5
    model.save_pretrained(tmp_path)
    assert error_against(model, tmp_path) < 1e-4


@pytest.mark.parametrize("family", ["bart", "blenderbot", "blenderbot-small"])
@pytest.mark.parametrize(("scale_embedding", "activation"), [(True, "gelu"), (False, "relu")])
def test_every_family(tmp_path, family, scale_embedding, activation):
    model = random_torch_model(family, scale_embedding=scale_embedding, activation_function=activation, **SMALL)
    model.save_pretrained(tmp_path)
    assert error_against(model, tmp_path) < 1e-4


def test_msgpack_written_by_transformers_4():
    expected = np.load(FLAX_CHECKPOINT / "expected.npz")
    assert (
        relative_error(our_logits(FLAX_CHECKPOINT, expected["source"], expected["target"]), expected["logits"]) < 1e-4
    )


@pytest.fixture(scope="module")
def small_bart():
    return random_torch_model("bart", **SMALL)


def test_sharded_safetensors(tmp_path, small_bart):
    small_bart.save_pretrained(tmp_path, max_shard_size="60KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert error_against(small_bart, tmp_path) < 1e-4


def test_pickle_with_every_tied_copy(tmp_path, small_bart):
    small_bart.config.save_pretrained(tmp_path)
    torch.save(small_bart.state_dict(), tmp_path / "pytorch_model.bin")
    assert error_against(small_bart, tmp_path) < 1e-4


def test_half_precision_file(tmp_path):
    model = random_torch_model("bart", **SMALL).to(torch.bfloat16)
    model.save_pretrained(tmp_path)
    assert error_against(model.float(), tmp_path) < 1e-4


def test_pickle_with_code_is_refused(tmp_path, small_bart):
    small_bart.config.save_pretrained(tmp_path)
    torch.save({"weight": Path("not a tensor")}, tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="not a weights file"):
        load_plain(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.pop("model.encoder.layers.1.fc1.bias"), r"lacks tensors \(1\), such as encoder.layers.1.fc1.bias"),
        (lambda t: t.update({"model.extra.weight": np.zeros(2)}), "unexpected tensors .* extra.weight"),
        (lambda t: t.update({"model.encoder.layers.0.fc1.bias": np.zeros(5)}), r"fc1.bias is \(5,\)"),
        (lambda t: t.update({"lm_head.weight": np.zeros((101, 32))}), "only tied embeddings"),
    ],
)
def test_wrong_tensors_are_named(tmp_path, small_bart, change, message):
    small_bart.save_pretrained(tmp_path)
    tensors = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    change(tensors)
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=message):
        load_plain(tmp_path)


def test_missing_and_truncated_weights(tmp_path):
    shutil.copy(FLAX_CHECKPOINT / "config.json", tmp_path)
    with pytest.raises(UserError, match=r"holds no model\.safetensors or"):
        load_plain(tmp_path)
    (tmp_path / "flax_model.msgpack").write_bytes((FLAX_CHECKPOINT / "flax_model.msgpack").read_bytes()[:999])
    with pytest.raises(UserError, match="damaged"):
        load_plain(tmp_path)


def test_another_kind_of_model(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "t5"}))
    with pytest.raises(UserError, match='is a "t5" model'):
        load_plain(tmp_path)
