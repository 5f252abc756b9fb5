"""Add a reasoner, a generator, a selector, a grid variant or a setting from your own file. See docs/extending.md."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from glhg_jax.base.errors import require
from glhg_jax.base.registry import Registry
from glhg_jax.config import GENERATORS, REASONERS, SELECTORS, add_setting
from glhg_jax.data.batch import PAD, Batch
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.model.generator import Generator, Memory, Scores
from glhg_jax.model.glhg import Glhg
from glhg_jax.model.graph import GraphReasoner
from glhg_jax.model.ops.dropout import dropout
from glhg_jax.model.reasoner import Nodes, Reasoner
from glhg_jax.model.stepper import Stepper
from glhg_jax.selection.scorers import Scored, Scorer
from glhg_jax.studies.variants import VARIANTS, Variant

__all__ = [
    "PAD",
    "Batch",
    "Dialogue",
    "Generator",
    "Glhg",
    "GraphReasoner",
    "Memory",
    "Nodes",
    "Reasoner",
    "Scored",
    "Scorer",
    "Scores",
    "Stepper",
    "Turn",
    "dropout",
    "generator",
    "reasoner",
    "selector",
    "setting",
    "variant",
]


def _calling_file() -> str:
    """Its last name alone: a run stores it, and should tell nothing of the machine."""
    caller = next(frame for frame in inspect.stack(0) if frame.filename != __file__)
    return Path(caller.frame.f_globals.get("__file__", "your_file.py")).name


def _decorator[Class: type](registry: Registry, name: str, base: type) -> Callable[[Class], Class]:
    require(isinstance(name, str), f'give the {registry.kind} a name, as in @extend.{registry.kind}("mine")')

    def register(subclass: Class) -> Class:
        fits = isinstance(subclass, type) and issubclass(subclass, base)
        require(fits, f'the {registry.kind} "{name}" must be a subclass of extend.{base.__name__}')
        registry.add(name, subclass, _calling_file())
        return subclass

    return register


def reasoner[Class: type](name: str) -> Callable[[Class], Class]:
    """Makes a subclass of `Reasoner` a choice for `model.reasoner`."""
    return _decorator(REASONERS, name, Reasoner)


def generator[Class: type](name: str) -> Callable[[Class], Class]:
    """Makes a subclass of `Generator` a choice for `model.generator`."""
    return _decorator(GENERATORS, name, Generator)


def selector[Class: type](name: str) -> Callable[[Class], Class]:
    """Makes a subclass of `Scorer` a choice for `select.method`, alone or in a chain such as "specific+mine"."""
    return _decorator(SELECTORS, name, Scorer)


def variant(name: str, changes: Mapping[str, Any], title: str = "") -> None:
    """Adds a row to `glhg grid`: its config with these settings changed."""
    VARIANTS.add(name, Variant(title or name, dict(changes)), _calling_file())


def setting(key: str, default: bool | float | str) -> None:
    """Adds a key to a section of the config, as in "model.emotion_scale". It takes the type of its default."""
    add_setting(key, default, _calling_file())
