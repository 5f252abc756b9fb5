"""Writes an export: a folder that needs neither Orbax, nor particular devices, nor any other file of its maker's."""

import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from etils import epath
from flax.traverse_util import flatten_dict

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, is_remote, locate, new_folder
from glhg_jax.base.hub import is_hub_name
from glhg_jax.config import PATH_SETTINGS
from glhg_jax.devices.mesh import make_mesh, to_host
from glhg_jax.devices.processes import on_leader
from glhg_jax.store.intention_table import BUILT_IN, TABLE_FILE, Table, read_table, write_table
from glhg_jax.store.manifest import EXPORT_FILE, Manifest
from glhg_jax.store.run_files import STOCK_FILE
from glhg_jax.store.saved import CARRIED, find_model, is_saved_model, load_params, read_manifest, write_export
from glhg_jax.store.state import divided

_Gathered = tuple[Manifest, dict[str, np.ndarray]]


def _gather(source: epath.Path, overrides: Mapping[str, Any], dtype: type) -> _Gathered:
    """An adapter stands alone only if the hub has its backbone. Every host takes part."""
    manifest = read_manifest(source, overrides)
    mesh = make_mesh(manifest.config.mesh.fsdp)
    params = load_params(source, manifest, mesh)
    if manifest.base and manifest.base.revision:
        params = divided(manifest.model(), params)[0]
    else:
        manifest = dataclasses.replace(manifest, base=None)
    return manifest, {name: to_host(x, mesh).astype(dtype) for name, x in flatten_dict(params, sep="/").items()}


def _copy_files(source: epath.Path, target: epath.Path) -> None:
    require(source.is_dir(), f"{source} is to go into the export, and is no folder")
    target.mkdir(exist_ok=True)
    for file in source.iterdir():
        if file.is_file() and not file.name.startswith("."):
            with file.open("rb") as read, (target / file.name).open("wb") as written:
                shutil.copyfileobj(read, written)


def _without_paths(manifest: Manifest, carried: Mapping[str, str]) -> Manifest:
    """A path that only says where something came from keeps its last part."""
    values = {key: str(manifest.config.flat()[key]) for key in PATH_SETTINGS}
    names = {
        key: PurePath(x).name for key, x in values.items() if Path(x).is_absolute() or "://" in x or Path(x).exists()
    }
    return dataclasses.replace(manifest, config=manifest.config.updated(names | dict(carried)))


def _shareable_table(source: epath.Path, given: str | None) -> Table:
    """The table that was `given` to the export. A run's own tells what was said, so only its public part goes along."""
    if given is not None:
        return read_table(given) if given and given not in BUILT_IN else {}
    stored = read_table(source / TABLE_FILE) if (source / TABLE_FILE).exists() else {}
    if (source / EXPORT_FILE).exists():
        return stored
    public = {key for name in BUILT_IN for key in read_table(name)}
    return {key: intention for key, intention in stored.items() if key in public}


def empty_folder(output: PathLike) -> epath.Path:
    """Where an export may go."""
    target = locate(output)

    def check() -> None:
        require(is_remote(target) or not target.is_file(), f"{output} is a file; name a new folder")
        require(not (target.exists() and any(target.iterdir())), f"{output} is not empty")

    on_leader(check)
    return target


def export(path: PathLike, output: PathLike, overrides: Mapping[str, Any], *, float16: bool = False) -> None:
    source, target, dtype = find_model(path), empty_folder(output), np.float16 if float16 else np.float32
    manifest, arrays = _gather(source, overrides, dtype)
    config = manifest.config
    named = {key: name for key in CARRIED if (name := config.flat()[key]) and not is_hub_name(name)}
    trained = {key: _gather(locate(name), {}, dtype) for key, name in named.items() if is_saved_model(name)}

    def write() -> None:
        given = config.intentions.table
        table = _shareable_table(source, given if "intentions.table" in overrides else None)
        settings = {key: f"./{CARRIED[key]}" for key in named} | ({} if given in BUILT_IN else {"intentions.table": ""})
        with new_folder(target) as folder:
            for key, name in named.items():
                if key in trained:
                    (folder / CARRIED[key]).mkdir()
                    write_export(folder / CARRIED[key], _without_paths(trained[key][0], {}), trained[key][1])
                else:
                    _copy_files(locate(name), folder / CARRIED[key])
            if table:
                write_table(
                    folder / TABLE_FILE,
                    table,
                    "the intentions that this model was trained and tested with",
                    private=False,
                )
            if (source / STOCK_FILE).exists():
                (folder / STOCK_FILE).write_bytes((source / STOCK_FILE).read_bytes())
            write_export(folder, _without_paths(manifest, settings), arrays)

    on_leader(write)
