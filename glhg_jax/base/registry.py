"""Named things that a user's own file adds to the built-in ones."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from glhg_jax.base.errors import require


class Entry(NamedTuple):
    """`file` is the last name of the file that registered it."""

    value: Any
    file: str


class Registry:
    """It knows the built-in ones by name alone, so that checking a name imports nothing heavy."""

    def __init__(self, kind: str, built_in: Sequence[str] = (), pattern: str = r"[a-z][a-z\d_-]*") -> None:
        self.kind, self.built_in, self._pattern = kind, tuple(built_in), pattern
        self.added: dict[str, Entry] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.built_in, *self.added)

    def add(self, name: str, value: Any, file: str) -> None:
        """A file may be run again, as a notebook's cell is, but cannot take over another's name."""
        valid = isinstance(name, str) and re.fullmatch(self._pattern, name)
        require(valid, f"{name!r} cannot name a {self.kind}: it must match {self._pattern}")
        require(name not in self.built_in, f'the {self.kind} "{name}" is built in; choose another name')
        owner = self.added[name].file if name in self.added else file
        require(owner == file, f'the {self.kind} "{name}" is already registered by {owner}')
        self.added[name] = Entry(value, file)

    def check(self, name: str, where: str) -> None:
        choices = f"choose from {', '.join(self.names)}, or load the file that registers it with --extension"
        require(name in self.names, f'{where} is "{name}"; {choices}')
