"""Several systems' outputs for the same examples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any

from glhg_jax.base.errors import require
from glhg_jax.base.files import locate
from glhg_jax.config import DataConfig
from glhg_jax.metrics.generations import Generation, read_generations
from glhg_jax.store.run_files import TEST_REPLIES, read_rows


@dataclass(frozen=True)
class System:
    """`curves` holds a run's metrics.jsonl, and is empty for a file of outputs."""

    name: str
    generations: list[Generation]
    curves: list[dict[str, Any]]


def _read(path: str, name: str) -> System:
    place = locate(path)
    if not place.is_dir():
        return System(name, read_generations(path), [])
    require((place / TEST_REPLIES).exists(), f"{path} has no {TEST_REPLIES}; write one with `evaluate --output`")
    return System(name, read_generations(place / TEST_REPLIES), read_rows(place))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def _same_reference(first: str, second: str) -> bool:
    """Systems differ in case, spacing and punctuation, and the ESConv code writes "__unk__" for what it lost."""
    lossy, whole = sorted((first, second), key=lambda text: "__unk__" not in text)
    pattern = "*".join(map(_letters, lossy.split("__unk__")))
    return pattern == _letters(whole) or ("*" in pattern and fnmatchcase(_letters(whole), pattern))


def read_systems(paths: Sequence[str], data: DataConfig | None = None) -> list[System]:
    """Runs or files of outputs, which must answer the same examples in the same order."""
    short = Counter(PurePath(path).name for path in paths)
    first, *others = systems = [_read(p, PurePath(p).name if short[PurePath(p).name] == 1 else p) for p in paths]
    for other in others:
        sizes = len(first.generations), len(other.generations)
        require(sizes[0] == sizes[1], f"{first.name} has {sizes[0]} examples and {other.name} has {sizes[1]}")
        for number, pair in enumerate(zip(first.generations, other.generations, strict=True), 1):
            same = pair[0].reference == pair[1].reference or _same_reference(pair[0].reference, pair[1].reference)
            require(same, f"record {number} has another reference in {other.name} than in {first.name}")
    return systems
