"""Opening a trained model, from a run directory or an export, and writing an export."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
from etils import epath
from flax.traverse_util import flatten_dict
from jax.sharding import Mesh

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import PathLike, is_remote, locate, new_folder
from glhg_jax.config import MeshConfig
from glhg_jax.devices.mesh import make_mesh, to_host
from glhg_jax.devices.processes import on_leader
from glhg_jax.model.generator import Params
from glhg_jax.pretrained.weight_files import Tensor, read_safetensors
from glhg_jax.store.intention_table import TABLE_FILE
from glhg_jax.store.manifest import EXPORT_FILE, RUN_FILE, Manifest
from glhg_jax.store.run_files import STOCK_FILE
from glhg_jax.store.state import abstract_params, divided, make_params, united

log = logging.getLogger(__name__)
_WEIGHTS_FILE = "model.safetensors"
_ADJUSTABLE = ("decode.", "select.", "intentions.", "mesh.", "data.source", "data.stand_in_words")
_ADJUSTABLE += ("model.adapter_scale", "model.instruction")


def is_saved_model(path: PathLike) -> bool:
    return any((locate(path) / name).exists() for name in (RUN_FILE, EXPORT_FILE))


def read_manifest(path: PathLike, overrides: Mapping[str, Any]) -> Manifest:
    """The stored settings with `overrides`. The mesh starts from its defaults: this may be another machine."""
    stored = Manifest.read(locate(path))
    config = dataclasses.replace(stored.config, mesh=MeshConfig()).updated(overrides)
    base, moved = stored.base, {"model.backbone"} & set(overrides) if stored.base else set()
    for key in overrides.keys() - moved:
        require(key.startswith(_ADJUSTABLE), f"{key} is fixed once a model is trained")
    if base and moved:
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
    directory, model = locate(path), manifest.model()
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
    manifest.write(folder, EXPORT_FILE)


def export(path: PathLike, output: PathLike, overrides: Mapping[str, Any]) -> None:
    """Writes a folder that needs neither Orbax nor any particular devices."""
    source, target = locate(path), locate(output)
    on_leader(lambda: require(not (target.exists() and any(target.iterdir())), f"{output} is not empty"))
    manifest = read_manifest(source, overrides)
    mesh = make_mesh(manifest.config.mesh.fsdp)
    params = flatten_dict(load_params(source, manifest, mesh), sep="/")
    arrays = {name: to_host(array, mesh) for name, array in params.items()}

    def write() -> None:
        with new_folder(target) as folder:
            for name in (TABLE_FILE, STOCK_FILE):
                if (source / name).exists():
                    (folder / name).write_bytes((source / name).read_bytes())
            write_export(folder, manifest, arrays)

    on_leader(write)
