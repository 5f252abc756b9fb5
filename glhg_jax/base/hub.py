"""Files of a model or a data set, from a local folder or the Hugging Face hub."""

import os
import re
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

from glhg_jax.base.errors import UserError, first_line, require

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?")
_LONGEST_WAIT = 24 * 3600


def is_hub_name(name: str) -> bool:
    """Not a path in a folder that exists here, which is more likely mistyped than meant for the hub."""
    return bool(_HUB_NAME.fullmatch(name)) and not Path(name if "@" in name else name.partition("/")[0]).exists()


def anchored(name: str) -> str:
    """A path made absolute, so that a stored config works from any folder. Other names stay as they are."""
    path = Path(name).expanduser()
    return str(path.resolve()) if name and path.exists() else name


class MissingFileError(UserError):
    pass


@dataclass(frozen=True)
class Repository:
    """A hub name may end in @ and a revision."""

    name: str
    kind: str = "model"

    @property
    def on_hub(self) -> bool:
        return is_hub_name(self.name)

    def commit(self) -> str:
        """The revision of a model's files, or "" for a folder. The cache keeps each in a folder of that name."""
        return self.fetch("config.json").parent.name if self.on_hub else ""

    def fetch(self, *choices: str) -> Path:
        """The first of several files that is at hand, or else the first that downloads."""
        if self.on_hub:
            return self._download(choices)
        folder = Path(self.name).expanduser()
        require(self.name and folder.is_dir(), f'"{self.name}" is neither a folder nor a hub name such as owner/name')
        for choice in choices:
            if (folder / choice).is_file():
                return folder / choice
        inner = " and ".join(sorted(path.parent.name for path in folder.glob(f"*/{choices[0]}"))[:5])
        hint = f"; name one of its folders that do: {inner}" if inner else ""
        raise MissingFileError(f"{self.name} holds no {' or '.join(choices)}{hint}")

    def _download(self, choices: tuple[str, ...]) -> Path:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError

        # Mirrors ask for a timeout of years, which overflows in the client's sockets.
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
        name, _, revision = self.name.partition("@")
        where: dict[str, Any] = {"repo_type": self.kind, "revision": revision or None}
        for choice in choices:
            if isinstance(cached := try_to_load_from_cache(name, choice, **where), str):
                return Path(cached)
        causes = []
        for choice in choices:
            try:
                return Path(hf_hub_download(name, choice, **where))
            except Exception as error:  # The client raises its own errors and those of its HTTP library.
                causes.append((isinstance(error, RemoteEntryNotFoundError), first_line(error.__cause__ or error)))
        _, cause = min(causes, key=itemgetter(0))  # That the other choices do not exist explains nothing.
        raise MissingFileError(
            f'"{self.name}" is not a local path, and the hub did not give its {" or ".join(choices)} ({cause})'
        )
