"""A run directory: who may write to it, and what it must have been made from."""

from typing import Any

from etils import epath

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, locate
from glhg_jax.config import Config
from glhg_jax.devices.processes import on_leader
from glhg_jax.store.intention_table import TABLE_FILE
from glhg_jax.store.manifest import EXPORT_FILE, RUN_FILE, Manifest
from glhg_jax.store.run_files import METRICS, STOCK_FILE, TEST_METRICS, TEST_REPLIES
from glhg_jax.training.lock import Lease, LocalLock, claim

# What may differ when a run resumes. The corpus and the intentions are compared by content, so they may move.
_FREE = (
    *("mesh.", "decode.", "select.", "intentions.", "data.source", "train.steps", "train.epochs", "train.log_every"),
    *("train.checkpoint_every", "train.validate_every", "train.test", "train.profile_step"),
)
_OWN_NAMES = ("checkpoints", METRICS, "tokenizer.json", EXPORT_FILE, TABLE_FILE, STOCK_FILE, TEST_METRICS, TEST_REPLIES)


class RunDirectory:
    def __init__(self, path: PathLike) -> None:
        self.path: epath.Path = locate(path)
        self.checkpoints = self.path / "checkpoints"
        self._lock: LocalLock | Lease | None = None

    def has_run(self) -> bool:
        return (self.path / RUN_FILE).exists()

    def refuse_if_different(self, config: Config, digests: dict[str, str]) -> None:
        """Raises unless the directory is new or holds this very run."""
        if not self.has_run():
            taken = [name for name in _OWN_NAMES if (self.path / name).exists()]
            require(not taken, f"{self.path} is not a run directory, but holds {', '.join(taken)}: choose another")
            return
        stored_config, stored_digests = Manifest.read_origin(self.path)
        before: dict[str, Any] = stored_config.flat()
        differences = [
            f"{key} was {before[key]!r} and is now {value!r}"
            for key, value in config.flat().items()
            if value != before.get(key, value) and not key.startswith(_FREE)
        ] or [
            f"the content of its {name} differs"
            for name in digests
            if digests[name] != stored_digests.get(name, digests[name])
        ]
        require(not differences, f"{self.path} holds another run: {'; '.join(differences)}. Choose another --workdir")

    def claim(self) -> None:
        def acquire() -> None:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = claim(self.path)

        on_leader(acquire)

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    def check_claim(self) -> None:
        if self._lock:
            self._lock.check()
