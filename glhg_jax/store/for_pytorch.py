"""Writes a model's backbone in the layout of transformers, or its adapter in that of PEFT."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath
from flax.traverse_util import flatten_dict

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, new_folder, read_text, write_json
from glhg_jax.base.hub import MissingFileError, Repository
from glhg_jax.devices.mesh import make_mesh, to_host
from glhg_jax.devices.processes import on_leader
from glhg_jax.model.ops.linear import adapter_weight
from glhg_jax.pretrained import bart
from glhg_jax.pretrained.families import checkpoint_tensors, lora_tensors, read_architecture
from glhg_jax.pretrained.mapping import Arrays
from glhg_jax.store.bundle import empty_folder
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.model_card import model_card, public_name
from glhg_jax.store.saved import find_model, load_params, read_manifest

_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "merges.txt", "chat_template.jinja"),
)
_CLASSES = {
    "bart": "BartForConditionalGeneration",
    "blenderbot": "BlenderbotForConditionalGeneration",
    "blenderbot-small": "BlenderbotSmallForConditionalGeneration",
    "gpt2": "GPT2LMHeadModel",
    "llama": "LlamaForCausalLM",
}
_BY_TOKEN = ("embedding", "output", "logits_bias")


def _left_out(manifest: Manifest) -> str:
    """What the model has that no such layout can hold."""
    model = manifest.config.model
    require(model.generator == "glhg", f'model.generator is "{model.generator}"; only "glhg" has a backbone to write')
    return " and ".join(["reasoner"] * (model.reasoner != "none") + ["strategy tokens"] * bool(manifest.strategies))


def _backbone(manifest: Manifest, given: str | None) -> Repository | None:
    """The checkpoint whose config and tokenizer go along. A model that was trained from scratch has none."""
    base, shape, name = manifest.base, manifest.architecture, manifest.config.model.backbone
    if not given and shape.family == "blenderbot" and (name == "scratch" or manifest.tokenizer.kind == "learnt"):
        return None
    repository = Repository(given or (f"{base.name}@{base.revision}".rstrip("@") if base else name))
    hint = "name the one that it was trained from with --backbone"
    try:
        found = read_architecture(repository)
    except UserError as error:
        raise UserError(f"the model's backbone is needed for its config; {hint}: {error}") from error
    require(dataclasses.replace(found, prefix=shape.prefix) == shape, f"{repository.name} is another model; {hint}")
    return repository


def _merged(params: Arrays, weight: float) -> Arrays:
    """With each adapter added to its matrix."""
    changes = {
        path.replace("adapter_down", "kernel"): weight * down @ params[path.replace("adapter_down", "adapter_up")]
        for path, down in params.items()
        if path.endswith("adapter_down")
    }
    return {path: array + changes.pop(path) if path in changes else array for path, array in params.items()}


def _write_tensors(path: epath.Path, tensors: Arrays, dtype: str) -> None:
    arrays = {name: np.ascontiguousarray(array, dtype) for name, array in tensors.items()}
    path.write_bytes(safetensors.numpy.save(arrays, {"format": "pt"}))


def _write_tokenizer(folder: epath.Path, manifest: Manifest, backbone: Repository | None) -> None:
    if backbone:
        for name in _TOKENIZER_FILES:
            with contextlib.suppress(MissingFileError):
                (folder / name).write_bytes(backbone.fetch(name).read_bytes())
        return
    tokenizer = manifest.tokenizer
    (folder / "tokenizer.json").write_text(tokenizer.backend.to_str())
    marks = {"bos_token": tokenizer.start, "eos_token": tokenizer.end, "unk_token": tokenizer.unknown, "pad_token": 0}
    settings = {name: tokenizer.backend.id_to_token(token) for name, token in marks.items()}
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"} | settings)


def _generation_config(manifest: Manifest) -> dict[str, Any]:
    decode, shape = manifest.config.decode, manifest.architecture
    search: dict[str, Any] = {"do_sample": True, "temperature": decode.temperature, "top_p": decode.top_p}
    search = search | {"top_k": decode.top_k} if decode.method == "sample" else {"num_beams": decode.beams}
    starts = zip(("decoder_start_token_id", "forced_bos_token_id"), shape.prefix, strict=False)
    lengths = {"min_new_tokens": decode.min_length, "max_new_tokens": decode.max_length}
    return search | lengths | {"eos_token_id": manifest.tokenizer.end} | ({} if shape.decoder_only else dict(starts))


def _write_model(
    folder: epath.Path, manifest: Manifest, backbone: Repository | None, params: Arrays, dtype: str
) -> None:
    shape, model = manifest.architecture, manifest.config.model
    if backbone:
        config = json.loads(read_text(backbone.fetch("config.json")))
    else:
        config = bart.config_of(shape) | {"eos_token_id": manifest.tokenizer.end, "pad_token_id": 0}
    if model.adapter_rank:
        params = _merged(params, adapter_weight(model.adapter_rank, model.adapter_scale))
    params = {path: array[: shape.vocab_size] if path in _BY_TOKEN else array for path, array in params.items()}
    if shape.family == "blenderbot-small" and shape.scale_embedding:
        params, config["scale_embedding"] = bart.without_embedding_scale(params, shape), False
    config = {name: value for name, value in config.items() if name not in ("_name_or_path", "torch_dtype")}
    config |= {} if shape.decoder_only else {"decoder_start_token_id": shape.prefix[0]}
    write_json(folder / "config.json", config | {"architectures": [_CLASSES[shape.family]], "dtype": dtype})
    write_json(folder / "generation_config.json", _generation_config(manifest))
    _write_tensors(folder / "model.safetensors", checkpoint_tensors(params, shape), dtype)


def _adapter_config(manifest: Manifest, backbone: Repository, tensors: Arrays) -> dict[str, Any]:
    shape = manifest.architecture
    rank, scale = manifest.config.model.adapter_rank, manifest.config.model.adapter_scale
    return {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM" if shape.decoder_only else "SEQ_2_SEQ_LM",
        "base_model_name_or_path": public_name(backbone.name),
        "revision": backbone.commit() or None,
        "r": rank,
        "lora_alpha": rank * adapter_weight(rank, scale),
        "target_modules": sorted({name.split(".")[-3] for name in tensors}),
        "fan_in_fan_out": shape.family == "gpt2",
        "inference_mode": True,
    }


def export(
    path: PathLike,
    output: PathLike,
    layout: str,
    overrides: Mapping[str, Any],
    *,
    backbone: str | None = None,
    backbone_only: bool = False,
    float16: bool = False,
) -> None:
    """`layout` is "transformers", in which an adapter is merged into the weights, or "peft"."""
    source, target, dtype = find_model(path), empty_folder(output), "float16" if float16 else "float32"
    manifest = read_manifest(source, {**overrides, "mesh.precision": "float32"})  # Frozen weights stay unrounded.
    left_out = _left_out(manifest)
    require(
        layout != "peft" or manifest.config.model.adapter_rank,
        f"{path} has no adapter; write it with --format=transformers",
    )
    require(
        backbone_only or not left_out,
        f"{layout} has no place for the {left_out} of {path}; to write the rest, which replies otherwise,"
        " add --backbone-only",
    )
    repository, mesh = _backbone(manifest, backbone), make_mesh(manifest.config.mesh.fsdp)
    arrays = flatten_dict(load_params(source, manifest, mesh)["backbone"], sep="/")
    params = {name: to_host(x, mesh) for name, x in arrays.items() if layout != "peft" or "adapter_" in name}

    def write() -> None:
        with new_folder(target) as folder:
            if layout == "peft" and repository:
                tensors = lora_tensors(params, manifest.architecture)
                write_json(folder / "adapter_config.json", _adapter_config(manifest, repository, tensors))
                _write_tensors(folder / "adapter_model.safetensors", tensors, dtype)
            else:
                _write_model(folder, manifest, repository, params, dtype)
            _write_tokenizer(folder, manifest, repository)
            name = public_name(repository.name) if repository else ""
            (folder / "README.md").write_text(model_card(manifest, layout, name, left_out))

    on_leader(write)
