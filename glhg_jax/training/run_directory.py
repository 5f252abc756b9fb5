"""A run directory: who may write to it, and what it must have been made from."""

import time
import uuid
from typing import Any

import jax
from etils import epath

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, is_remote, locate, write_bytes
from glhg_jax.config import Config
from glhg_jax.devices.processes import on_any_host, on_leader
from glhg_jax.store.intention_table import TABLE_FILE
from glhg_jax.store.manifest import EXPORT_FILE, RUN_FILE, Manifest
from glhg_jax.store.run_files import METRICS, STOCK_FILE, TEST_METRICS, TEST_REPLIES
from glhg_jax.training.lock import Lease, LocalLock, claim

# What may differ when a run resumes. The corpus and the intentions are compared by content, so they may move.
_FREE = (
    *("mesh.", "decode.", "select.", "intentions.", "data.source", "train.steps", "train.epochs", "train.log_every"),
    *("train.checkpoint_every", "train.validate_every", "train.test", "train.profile_step"),
)
# A resumed run does not read these again.
MAY_MOVE = ("train.init_from", "scratch.tokenizer")
_SECONDS_TO_APPEAR = 5
_OWN_NAMES = ("checkpoints", METRICS, "tokenizer.json", EXPORT_FILE, TABLE_FILE, STOCK_FILE, TEST_METRICS, TEST_REPLIES)


def _has_moved(key: str, before: Any, now: Any, digests: dict[str, str], stored: dict[str, str]) -> bool:
    """Whether two paths name the same model. Where the contents are not known, one that is gone is taken to."""
    if key not in MAY_MOVE or not (before and now):
        return False
    return digests[key] == stored[key] if key in digests and key in stored else not locate(before).exists()


class RunDirectory:
    def __init__(self, path: PathLike) -> None:
        self.path: epath.Path = locate(path)
        self.checkpoints = self.path / "checkpoints"
        self._lock: LocalLock | Lease | None = None

    def has_run(self) -> bool:
        return (self.path / RUN_FILE).exists()

    def corpus_digest(self) -> str:
        return Manifest.read_origin(self.path)[1].get("corpus", "") if self.has_run() else ""

    def require_shared(self) -> None:
        """Hosts that each have a folder of their own would wait for each other at the first checkpoint."""
        if jax.process_count() == 1 or is_remote(self.path):
            return
        probe = self.path / on_leader(lambda: f".shared-{uuid.uuid4().hex}")
        on_leader(lambda: write_bytes(probe, b""))
        deadline = time.monotonic() + _SECONDS_TO_APPEAR
        while not probe.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        unseen = on_any_host(not probe.exists())
        on_leader(probe.unlink)
        require(
            not unseen, f"not every host sees the same {self.path}: pass a --workdir in a bucket or on a shared disk"
        )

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
            if value != before.get(key, value)
            and not key.startswith(_FREE)
            and not _has_moved(key, before[key], value, digests, stored_digests)
        ] or [
            f"the content of its {name} differs"
            for name in digests
            if digests[name] != stored_digests.get(name, digests[name]) and name not in MAY_MOVE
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
