"""The fingerprints of a run's training dialogues, with which a changed corpus can be scored fairly."""

from collections.abc import Iterable

from etils import epath

from glhg_jax.base.files import read_versioned, write_json
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.splits import fingerprint

TRAINED_ON = "trained_on.json"
_FORMAT, _VERSION = "glhg training dialogues", 1


def write_trained_on(path: epath.Path, dialogues: Iterable[Dialogue]) -> None:
    record = {"format": _FORMAT, "version": _VERSION, "dialogues": sorted(set(map(fingerprint, dialogues)))}
    write_json(path, record, private=True)


def read_trained_on(folder: epath.Path) -> frozenset[str]:
    """An export has none."""
    path = folder / TRAINED_ON
    return frozenset(read_versioned(path, _FORMAT, _VERSION)["dialogues"] if path.exists() else ())
