"""One trainer per run directory. A killed trainer's claim lapses by itself."""

import contextlib
import threading
import time
import uuid
from pathlib import Path

from etils import epath
from filelock import FileLock, Timeout

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import is_remote


def _in_use(directory: epath.Path) -> str:
    return f"{directory} is in use by another trainer"


class LocalLock:
    """The operating system's lock, which ends with its process."""

    def __init__(self, directory: epath.Path) -> None:
        self._lock = FileLock(Path(directory) / ".lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(_in_use(directory)) from None

    def check(self) -> None:
        """Nobody can take this lock from a living process."""

    def release(self) -> None:
        self._lock.release()


class Lease:
    """For a bucket, which has no locks: a file that its holder rewrites every `beat` seconds, as a heartbeat.

    A new trainer watches it, and takes over if it is unchanged for six beats, so no clocks need to agree.
    """

    def __init__(self, directory: epath.Path, beat: float = 5.0) -> None:
        self._directory, self._path, self._beat, self._name = directory, directory / ".lease", beat, uuid.uuid4().hex
        self._released, self._lost = threading.Event(), False
        seen = self._read()
        for _ in range(6 if seen else 0):
            time.sleep(beat)
            require(self._read() in (seen, ""), _in_use(directory))
        self._renew()
        time.sleep(beat / 2)  # Of two that start together, the later write wins.
        require(self._is_ours(), _in_use(directory))
        self._thread = threading.Thread(target=self._heartbeat, daemon=True)
        self._thread.start()

    def _read(self) -> str:
        try:
            return self._path.read_text()
        except FileNotFoundError:
            return ""

    def _is_ours(self) -> bool:
        return self._read().startswith(self._name)

    def _renew(self) -> None:
        self._path.write_text(f"{self._name} {uuid.uuid4().hex}")

    def _heartbeat(self) -> None:
        while not self._lost and not self._released.wait(self._beat):
            with contextlib.suppress(Exception):  # A fault in the network or in gcsfs: the next beat tries again.
                self._lost = not self._is_ours()
                if not self._lost:
                    self._renew()

    def check(self) -> None:
        require(not self._lost, f"another trainer has taken over {self._directory}")

    def release(self) -> None:
        self._released.set()
        self._thread.join()
        if self._is_ours():
            self._path.unlink()


def claim(directory: epath.Path) -> LocalLock | Lease:
    return Lease(directory) if is_remote(directory) else LocalLock(directory)
