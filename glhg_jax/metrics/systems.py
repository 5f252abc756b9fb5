"""Several systems' outputs for the same examples."""

import dataclasses
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import locate
from glhg_jax.config import DataConfig
from glhg_jax.metrics.generations import Generation, parse_generations
from glhg_jax.metrics.outputs import read_outputs
from glhg_jax.metrics.references import References
from glhg_jax.store.run_files import read_rows

_LOST = "__unk__"  # What the ESConv code writes for a word piece outside its vocabulary.


@dataclass(frozen=True)
class System:
    """`curves` holds a run's metrics.jsonl, and is empty for a file of outputs."""

    name: str
    generations: list[Generation]
    curves: list[dict[str, Any]]


def _names(paths: Sequence[str]) -> list[str]:
    """The fewest last parts of each path that no other ends in."""
    parts = [PurePath(path).parts or (path,) for path in paths]
    endings = Counter(each[-length:] for each in parts for length in range(1, len(each) + 1))
    shortest = (next((p[-n:] for n in range(1, len(p)) if endings[p[-n:]] == 1), p) for p in parts)
    return [str(PurePath(*each)) for each in shortest]


def _pattern(reference: str) -> str:
    """Systems differ in case, spacing and punctuation. A star stands for what one lost."""
    return "*".join("".join(filter(str.isalnum, part.lower())) for part in reference.split(_LOST))


def _fit(first: str, second: str) -> bool:
    lossy, whole = sorted((first, second), key=lambda pattern: "*" not in pattern)
    return lossy == whole or ("*" in lossy and fnmatchcase(whole.replace("*", ""), lossy))


def _order_by_reference(wanted: list[tuple[str, str]], offered: list[tuple[str, str]], misfit: str) -> list[int]:
    """For each wanted (dialogue, pattern), an offered one. Exact matches go first, and repeats keep their order."""
    free: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for index, key in enumerate(offered):
        free[key].append(index)
    order = {place: free[key].popleft() for place, key in enumerate(wanted) if free[key]}
    # The longest patterns choose first, since a short one with a star fits nearly anything.
    left: dict[str, list[int]] = defaultdict(list)
    for index in sorted((i for indices in free.values() for i in indices), key=lambda i: -len(offered[i][1])):
        left[offered[index][0]].append(index)
    for place in sorted(set(range(len(wanted))) - order.keys(), key=lambda place: -len(wanted[place][1])):
        dialogue, pattern = wanted[place]
        if (match := next((index for index in left[dialogue] if _fit(pattern, offered[index][1])), None)) is None:
            raise UserError(f"record {place + 1} {misfit}")
        order[place] = match
        left[dialogue].remove(match)
    return [order[place] for place in range(len(wanted))]


def _paired(first: System, other: System) -> list[Generation]:
    """`other` in the order of `first`: by dialogue and turn, or else as it stands, or else by reference."""
    both = first.generations, other.generations
    sizes = list(map(len, both))
    require(sizes[0] == sizes[1], f"{first.name} has {sizes[0]} examples and {other.name} has {sizes[1]}")
    patterns = [[_pattern(g.reference) for g in side] for side in both]
    places = [{(g.dialogue, g.turn): index for index, g in enumerate(side) if g.turn is not None} for side in both]
    misfit = f"has another reference in {other.name} than in {first.name}"
    if len(places[0]) == sizes[0] and places[0].keys() == places[1].keys():
        order = [places[1][place] for place in places[0]]
        for number, (pattern, index) in enumerate(zip(patterns[0], order, strict=True), 1):
            require(_fit(pattern, patterns[1][index]), f"record {number} {misfit}")
    elif all(map(_fit, *patterns, strict=True)):
        return other.generations
    else:
        alike = Counter(g.dialogue for g in both[0]) == Counter(g.dialogue for g in both[1])
        wanted, offered = (
            [(g.dialogue if alike else "", pattern) for g, pattern in zip(side, texts, strict=True)]
            for side, texts in zip(both, patterns, strict=True)
        )
        order = _order_by_reference(wanted, offered, misfit)
    return [other.generations[index] for index in order]


def _with_named_strategies(generations: list[Generation], others: Sequence[list[Generation]]) -> list[Generation]:
    """Groups number the strategies in their own ways. Another system's names for the same examples tell which."""
    if not all(generation.true_strategy.isdecimal() for generation in generations):
        return generations
    for named in others:
        pairs = {(g.true_strategy, n.true_strategy) for g, n in zip(generations, named, strict=True)}
        names = {number: name for number, name in pairs if name and not name.isdecimal()}
        if len(set(names.values())) == len(pairs):
            return [
                dataclasses.replace(
                    g,
                    true_strategy=names[g.true_strategy],
                    predicted_strategy=names.get(g.predicted_strategy, g.predicted_strategy),
                )
                for g in generations
            ]
    return generations


def read_systems(paths: Sequence[str], data: DataConfig | None = None) -> list[System]:
    """Runs, result folders or files of outputs for the same examples, all in the order of the first.

    `data` names the corpus for those that hold no references.
    """
    references = References(data or DataConfig())
    systems = [
        System(name, parse_generations(read_outputs(path, references)), read_rows(place) if place.is_dir() else [])
        for path, place, name in zip(paths, map(locate, paths), _names(paths), strict=True)
    ]
    paired = [systems[0].generations, *(_paired(systems[0], other) for other in systems[1:])]
    return [
        dataclasses.replace(system, generations=_with_named_strategies(generations, paired))
        for system, generations in zip(systems, paired, strict=True)
    ]
