"""Rules that make our parameters from a checkpoint's tensors. Each family's module lists its own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from glhg_jax.base.errors import require
from glhg_jax.model.generator import Weights
from glhg_jax.pretrained.weight_files import Tensor

Shape = tuple[int, ...]
Arrays = dict[str, np.ndarray]


class Rule(NamedTuple):
    """One of our parameters: the tensors that it is made of, each with its shape, and how to join them.

    `split` undoes `join`.
    """

    ours: str
    theirs: dict[str, Shape]
    join: Callable[[list[np.ndarray]], np.ndarray] = lambda found: found[0]
    split: Callable[[np.ndarray], list[np.ndarray]] = lambda array: [array]


def _fuse_and_stack(layers: int, arrays: list[np.ndarray]) -> np.ndarray:
    """PyTorch's [out, in] matrices, several per layer, as one [layers, in, fused out]. Vectors likewise."""
    return np.moveaxis(np.concatenate(arrays).reshape(layers, -1, *arrays[0].shape[1:]), 1, -1)


def _unstack_and_part(outputs: Sequence[int], array: np.ndarray) -> list[np.ndarray]:
    """The inverse of `_fuse_and_stack`, given each part's number of outputs."""
    return [part for layer in np.moveaxis(array, -1, 1) for part in np.split(layer, np.cumsum(outputs)[:-1])]


def layer_rules(
    side: str, pattern: str, layers: int, modules: Mapping[str, Mapping[str, Shape]], *, bias: bool = True
) -> Iterable[Rule]:
    """`modules` has, for each of our layer's modules, its parts and their weights' shapes. `pattern` names a part."""
    join = partial(_fuse_and_stack, layers)
    for ours, parts in modules.items():
        shapes = {pattern.format(index, part): shape for index in range(layers) for part, shape in parts.items()}
        split = partial(_unstack_and_part, [shape[0] for shape in parts.values()])
        weight = "scale" if ours.endswith("norm") else "kernel"
        yield Rule(f"{side}/layers/{ours}/{weight}", {f"{name}.weight": x for name, x in shapes.items()}, join, split)
        if bias:
            yield Rule(f"{side}/layers/{ours}/bias", {f"{name}.bias": x[:1] for name, x in shapes.items()}, join, split)


def tied_embedding(names: Sequence[str], tensors: Mapping[str, Tensor], shape: Shape, where: str) -> Rule:
    """A checkpoint holds the embedding under one or more of these names."""

    def join(copies: list[np.ndarray]) -> np.ndarray:
        require(
            all(np.array_equal(copy, copies[0]) for copy in copies[1:]),
            f"{where}: its input and output embeddings differ, and only tied embeddings are supported",
        )
        return copies[0]

    return Rule("embedding", dict.fromkeys([name for name in names if name in tensors] or names[:1], shape), join)


def readers(rules: Sequence[Rule], tensors: Mapping[str, Tensor], where: str) -> Weights:
    """A reader for each of the backbone's parameters, by path. Names and shapes are checked before any is read."""
    expected = {name: shape for rule in rules for name, shape in rule.theirs.items()}
    differences = {"lacks": expected.keys() - tensors.keys(), "has unexpected": tensors.keys() - expected.keys()}
    for fault, names in differences.items():
        require(not names, f"{where} {fault} tensors ({len(names)}), such as {min(names, default='')}")
    for name, shape in expected.items():
        require(tensors[name].shape == shape, f"{where}: {name} is {tensors[name].shape}, its config.json says {shape}")

    def read(rule: Rule) -> np.ndarray:
        return rule.join([tensors[name].read() for name in rule.theirs])

    return {f"backbone/{rule.ours}": partial(read, rule) for rule in rules}
