"""Tensors of a transformers checkpoint, under their PyTorch names, from any of its file formats."""

import contextlib
import importlib.util
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import serialization, traverse_util
from safetensors import safe_open

from glhg_jax.base.errors import UserError, first_line
from glhg_jax.base.files import read_text
from glhg_jax.base.hub import MissingFileError, Repository

_FILES = ("model.safetensors", "flax_model.msgpack", "pytorch_model.bin")
_INDEX = ".index.json"


class Tensor(NamedTuple):
    """Read only when it is needed, so that a large model is never whole in one host's memory."""

    shape: tuple[int, ...]
    read: Callable[[], Any]

    @classmethod
    def of(cls, array: Any) -> "Tensor":
        return cls(array.shape, lambda: array)

    def transposed(self) -> "Tensor":
        return Tensor(self.shape[::-1], lambda: self.read().T)


def read_safetensors(path: Path) -> dict[str, Tensor]:
    file = safe_open(path, "np")
    names = file.keys()
    return {name: Tensor(tuple(file.get_slice(name).get_shape()), partial(file.get_tensor, name)) for name in names}


def _read_msgpack(path: Path) -> dict[str, Tensor]:
    tensors = {}
    for name, array in traverse_util.flatten_dict(serialization.msgpack_restore(path.read_bytes()), sep=".").items():
        module, _, leaf = name.rpartition(".")
        renamed = f"{module}.weight" if leaf in ("kernel", "scale", "embedding") else name
        tensors[renamed] = Tensor.of(array.T if leaf == "kernel" else array)
    return tensors


def _read_pickle(path: Path) -> dict[str, Tensor]:
    try:
        import torch
    except ImportError:
        raise UserError(f'{path} needs PyTorch: run pip install ".[torch]" in the checkout') from None

    def read(tensor: Any) -> np.ndarray:
        return tensor.detach().float().numpy()

    state = torch.load(path, map_location="cpu", weights_only=True)
    return {name: Tensor(tuple(tensor.shape), partial(read, tensor)) for name, tensor in state.items()}


def _weights_file(repository: Repository) -> Path:
    """A pickle that is at hand is no use without PyTorch, if the hub has another format."""
    choices = [name + ending for name in _FILES for ending in ("", _INDEX)]
    path = repository.fetch(*choices)
    if path.name in choices[-2:] and not importlib.util.find_spec("torch"):
        with contextlib.suppress(MissingFileError):
            return repository.fetch(*choices[:-2])
    return path


def read_tensors(repository: Repository) -> dict[str, Tensor]:
    path = _weights_file(repository)
    whole = path.name.removesuffix(_INDEX)
    read = dict(zip(_FILES, (read_safetensors, _read_msgpack, _read_pickle), strict=True))[whole]
    try:
        shards = [whole] if whole == path.name else sorted(set(json.loads(read_text(path))["weight_map"].values()))
        return {name: tensor for shard in shards for name, tensor in read(repository.fetch(shard)).items()}
    except UserError:
        raise
    except Exception as error:  # Each format's library has its own errors.
        raise UserError(f"{path} is damaged or is not a weights file ({first_line(error)})") from error
