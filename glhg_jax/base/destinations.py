"""Checks where a command will write, before it does any work."""

import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, is_remote, locate

# A folder with one of these holds a run, an export, a re-ranker, a result or a checkpoint. Those are made of the rest.
_MARKS = ("run.json", "export.json", "reranker.json", "metrics.json", "config.json")
_PARTS = (
    *_MARKS,
    *("checkpoints", "tensorboard", "intention_model", "reranker", "*.safetensors", "*.msgpack", "*.bin"),
    *("tokenizer*.json", "vocab.json", "merges.txt", "intentions.json", "stock_phrases.json"),
    *("metrics.jsonl", "test_metrics.json", "test_replies.jsonl", "trained_on.json"),
)
_PARTS_OF_A_RESULT = ("replies.jsonl", "dialogues.jsonl")


def _same(first: PathLike, second: PathLike) -> bool:
    """Through symbolic and hard links, and letter case where the file system ignores it."""
    one, other = locate(first), locate(second)
    both_here = not (is_remote(one) or is_remote(other)) and one.exists() and other.exists()
    return one == other or (both_here and Path(one).samefile(Path(other)))


def _owner(path: PathLike) -> str:
    """The folder of which this existing file is a part, or ""."""
    place = locate(path)
    for part in (place, *place.parents)[: 1 if is_remote(place) else -1] if place.exists() else ():
        patterns = _PARTS + _PARTS_OF_A_RESULT * (part.parent / "metrics.json").exists()
        named = any(fnmatchcase(part.name, pattern) for pattern in patterns)
        if named and any((part.parent / mark).exists() for mark in _MARKS):
            return str(part.parent)
    return ""


def _require_writable(flag: str, path: Path) -> None:
    require(not path.is_dir(), f"{flag}: {path} is a folder; name a file")
    folder = next(parent for parent in path.parents if parent.exists())
    require(folder.is_dir(), f"{flag}: {folder} is a file, so nothing can be written under it")
    writable = os.access(folder, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))
    require(writable, f"{flag}: no permission to write {path}")


def check_destinations(outputs: Mapping[str, PathLike | None], inputs: Iterable[PathLike] = ()) -> None:
    """`outputs` are files, by the flags that name them. A pipe or a device is always allowed."""
    files = {flag: path for flag, path in outputs.items() if path and not _is_stream(path)}
    for (first, one), (second, other) in combinations(files.items(), 2):
        require(not _same(one, other), f"{first} and {second} name the same file")
    sources = list(filter(None, inputs))
    for flag, path in files.items():
        for source in sources:
            require(not _same(path, source), f"{flag} would overwrite {source}, which is an input")
        require(not (owner := _owner(path)), f"{flag} would overwrite {locate(path).name}, which is a part of {owner}")
        if not is_remote(path):
            _require_writable(flag, Path(locate(path)))


def _is_stream(path: PathLike) -> bool:
    place = Path(path).expanduser()
    return place.exists() and not (place.is_file() or place.is_dir())
