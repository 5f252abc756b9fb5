"""A section of the config, to which a user's own file can add settings."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from glhg_jax.base.errors import require
from glhg_jax.base.registry import Registry

SETTINGS = Registry("setting", pattern=r"[a-z]+\.[a-z][a-z\d_]*")


@dataclass(frozen=True)
class Section:
    """The settings that extensions add read as attributes too. `added` holds those that are not at their default."""

    NAME: ClassVar[str]
    added: tuple[tuple[str, Any], ...] = field(default=(), kw_only=True)

    def _defaults(self) -> dict[str, Any]:
        keys = ((key.partition("."), entry.value) for key, entry in SETTINGS.added.items())
        return {name: default for (section, _, name), default in keys if section == self.NAME}

    def built_in(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in dataclasses.fields(self) if item.name != "added"}

    def extended(self) -> dict[str, Any]:
        return self._defaults() | dict(self.added)

    def replaced(self, changes: Mapping[str, Any]) -> Any:
        own, defaults = self.built_in(), self._defaults()
        values = own | dict(self.added) | dict(changes)
        added = ((name, value) for name, value in values.items() if name not in own and value != defaults.get(name))
        return type(self)(**{name: values[name] for name in own}, added=tuple(sorted(added)))

    def _at_least(self, lowest: int, *names: str) -> None:
        for name in names:
            require(getattr(self, name) >= lowest, f"{self.NAME}.{name} must be at least {lowest}")

    if not TYPE_CHECKING:  # So that mypy still finds a mistyped setting.

        def __getattr__(self, name: str) -> Any:
            if name in (extended := self.extended()):
                return extended[name]
            raise AttributeError(f'there is no setting "{self.NAME}.{name}"')
