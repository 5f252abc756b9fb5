"""Opening a trained model, from a run directory or an export, on a disk, in a bucket or on the hub."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
from etils import epath
from flax.traverse_util import flatten_dict
from jax.sharding import Mesh

from glhg_jax.base import shipped
from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import PathLike, is_remote, locate, read_records
from glhg_jax.base.hub import Repository, is_hub_name
from glhg_jax.config import MeshConfig
from glhg_jax.model.generator import Params
from glhg_jax.pretrained.weight_files import Tensor, read_safetensors
from glhg_jax.store.manifest import EXPORT_FILE, RUN_FILE, Manifest
from glhg_jax.store.state import abstract_params, divided, make_params, united

log = logging.getLogger(__name__)
_WEIGHTS_FILE = "model.safetensors"
_ADJUSTABLE = (
    *("decode.", "select.", "intentions.", "mesh.", "data.source", "data.stand_in_words"),
    *("data.columns", "data.seekers", "data.supporters"),
    *("model.adapter_scale", "model.instruction"),
)
# The settings whose folders an export carries, each with its name there.
CARRIED = {"intentions.model": "intention_model", "select.reranker": "reranker"}


def find_model(path: PathLike) -> epath.Path:
    """A model's folder. An export on the hub is downloaded first, all from one revision."""
    if path == shipped.READY_MADE and not Path(path).exists():
        return locate(shipped.SUPPORTER)
    if not (isinstance(path, str) and is_hub_name(path)):
        return locate(path)
    manifest = Repository(path).fetch(EXPORT_FILE)
    repository = Repository(f"{path.partition('@')[0]}@{manifest.parent.name}")
    for name in read_records(manifest)[0][1].get("files", [_WEIGHTS_FILE, "tokenizer.json"]):
        repository.fetch(name)
    return epath.Path(manifest.parent)


def is_saved_model(path: PathLike) -> bool:
    return any((locate(path) / name).exists() for name in (RUN_FILE, EXPORT_FILE))


def read_manifest(path: PathLike, overrides: Mapping[str, Any]) -> Manifest:
    """The stored settings with `overrides`. The mesh starts from its defaults: this may be another machine."""
    stored = Manifest.read(folder := find_model(path))
    carried = {key: folder / name for key, name in CARRIED.items() if stored.config.flat()[key] == f"./{name}"}
    config = dataclasses.replace(stored.config, mesh=MeshConfig()).updated(carried).updated(overrides)
    adjustable = _ADJUSTABLE + ("model.backbone",) * bool(stored.base)
    adjustable += ("data.history_length",) * stored.architecture.decoder_only
    for key in overrides:
        require(key.startswith(adjustable), f"{key} is fixed once a model is trained")
    base = stored.base
    if base and "model.backbone" in overrides:
        base = base._replace(name=config.model.backbone, revision="")
    return dataclasses.replace(stored, config=config, base=base)


def _exported_tensors(path: epath.Path) -> dict[str, Tensor]:
    try:
        if is_remote(path):
            return {name: Tensor.of(array) for name, array in safetensors.numpy.load(path.read_bytes()).items()}
        return read_safetensors(Path(path))
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({first_line(error)})") from error


def load_frozen(manifest: Manifest, mesh: Mesh) -> Params:
    """The backbone's weights under an adapter, and otherwise nothing."""
    if not manifest.base:
        return {}
    model = manifest.model()
    return make_params(
        model, divided(model, abstract_params(model, mesh))[1], manifest.base.weights(manifest.architecture)
    )


def load_params(path: PathLike, manifest: Manifest, mesh: Mesh) -> Params:
    """An export's weights, or those of a run's best checkpoint."""
    directory, model = find_model(path), manifest.model()
    whole = abstract_params(model, mesh)
    target = divided(model, whole)[0] if manifest.base else whole
    if (directory / RUN_FILE).exists():
        from glhg_jax.store.checkpoints import load_best  # Orbax is slow to import, and exports do without it.

        step, params = load_best(directory / "checkpoints", target)
        log.info("Loaded step %d of %s", step, directory)
    else:
        tensors = _exported_tensors(directory / _WEIGHTS_FILE)
        shapes = {name: leaf.shape for name, leaf in flatten_dict(target, sep="/").items()}
        require(shapes == {n: t.shape for n, t in tensors.items()}, f"{directory}: the weights do not fit its config")
        params = make_params(model, target, {name: tensor.read for name, tensor in tensors.items()})
    return united(params, load_frozen(manifest, mesh))


def write_export(folder: epath.Path, manifest: Manifest, arrays: dict[str, Any]) -> None:
    """`arrays` are the parameters by path. The manifest comes last, and marks the export as whole."""
    (folder / _WEIGHTS_FILE).write_bytes(safetensors.numpy.save(arrays))
    inner = (
        f"{name}/{file.name}"
        for name in CARRIED.values()
        if (folder / name).exists()
        for file in (folder / name).iterdir()
    )
    files = {"tokenizer.json", *inner, *(file.name for file in folder.iterdir() if file.is_file())}
    manifest.write(folder, EXPORT_FILE, sorted(files))
