"""The re-ranker folder: `reranker.json` (words, events, settings) and the arrays that it names.

The arrays' file is named by its content and the JSON is written last, so a crash leaves the old re-ranker whole.
"""

import hashlib
import re
from dataclasses import asdict, dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jaxtyping import Float

from glhg_jax.base import files
from glhg_jax.base.errors import UserError, require
from glhg_jax.causality.encoder import EventEncoder
from glhg_jax.causality.events import Event
from glhg_jax.causality.rftm import RFTMConfig
from glhg_jax.causality.table import CausalTable

FORMAT, VERSION = "glhg_jax.reranker", 1
_MANIFEST = "reranker.json"
_ARRAYS = re.compile(r"arrays-[0-9a-f]{16}\.safetensors")


@dataclass(frozen=True, eq=False)
class Reranker:
    """`vectors` encodes the table's events. `summary` says what it was built from."""

    table: CausalTable
    encoder: EventEncoder
    vectors: Float[np.ndarray, "events width"]
    summary: dict[str, Any]


def _arrays_name(data: bytes) -> str:
    return f"arrays-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"


def check_destination(folder: files.PathLike, overwrite: bool) -> None:
    path = files.locate(folder)
    if (path / _MANIFEST).exists():
        require(overwrite, f"{folder} already holds a re-ranker; pass --overwrite to replace it")
        files.read_versioned(path / _MANIFEST, FORMAT, VERSION)
    elif path.exists():
        require(path.is_dir(), f"{folder} is a file; a folder is needed")
        others = [item for item in path.iterdir() if not (item.name.startswith(".") or _ARRAYS.fullmatch(item.name))]
        require(not others, f"{folder} holds other files; choose a new or empty folder")


def save(reranker: Reranker, folder: files.PathLike, overwrite: bool = False) -> None:
    check_destination(folder, overwrite)
    path, table, encoder = files.locate(folder), reranker.table, reranker.encoder
    arrays = {"cause": table.cause, "effect": table.effect, "count": table.count, "vectors": reranker.vectors}
    weights = {f"rftm.{name}": value for name, value in encoder.params.items()}
    data = safetensors.numpy.save({name: np.ascontiguousarray(value) for name, value in (arrays | weights).items()})
    name = _arrays_name(data)
    manifest = {"format": FORMAT, "version": VERSION, "summary": reranker.summary, "arrays": name}
    manifest |= {"rftm": asdict(encoder.config), "fingerprint": encoder.fingerprint}
    files.write_bytes(path / name, data)
    files.write_bytes(
        path / _MANIFEST, files.json_lines([manifest | {"words": encoder.vocabulary, "events": table.events}])
    )
    for item in path.iterdir():
        if _ARRAYS.fullmatch(item.name) and item.name != name:
            item.unlink()


def require_reranker(folder: files.PathLike) -> None:
    found = (files.locate(folder) / _MANIFEST).exists()
    require(found, f"{folder} holds no re-ranker; make one with python -m glhg_jax.causality build")


def load(folder: files.PathLike) -> Reranker:
    require_reranker(folder)
    path = files.locate(folder)
    manifest = files.read_versioned(path / _MANIFEST, FORMAT, VERSION)
    damaged = f"the re-ranker in {folder} is damaged or incomplete; copy or build it again"
    try:
        name = manifest["arrays"]
        require(_ARRAYS.fullmatch(name), damaged)
        data = (path / name).read_bytes()
        require(_arrays_name(data) == name, damaged)
        arrays = safetensors.numpy.load(data)
        events = list(map(Event._make, manifest["events"]))
        params = {
            key.removeprefix("rftm."): jnp.asarray(value) for key, value in arrays.items() if key.startswith("rftm.")
        }
        encoder = EventEncoder(RFTMConfig(**manifest["rftm"]), params, manifest["words"], manifest["fingerprint"])
        require(
            len(events) == len(arrays["vectors"]) and len(encoder.vocabulary) == len(params["word_offsets"]), damaged
        )
        table = CausalTable(events, arrays["cause"], arrays["effect"], arrays["count"])
        return Reranker(table, encoder, arrays["vectors"], manifest["summary"])
    except KeyError, TypeError, FileNotFoundError:
        raise UserError(damaged) from None
