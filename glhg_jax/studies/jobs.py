"""Several small runs at once. One alone leaves most of a GPU idle, and gains little from a second core."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax

from glhg_jax.base.errors import require

log = logging.getLogger(__name__)


def share_the_device() -> None:
    """Call it before a device is touched. By default each process would reserve most of a GPU's memory."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def run_each(module: str, jobs: Mapping[str, Sequence[str]], at_once: int) -> None:
    """Runs a command with each job's flags. One that fails does not stop the others."""
    require(jax.process_count() == 1 and jax.default_backend() != "tpu", "--jobs is for the CPUs or GPUs of one host")

    def run(name: str) -> str:
        begun, command = time.monotonic(), [sys.executable, "-m", module, *jobs[name]]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        log.info("%s %s after %.0f s", name, "failed" if done.returncode else "finished", time.monotonic() - begun)
        cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        return f"{name}: {cause.removeprefix('error: ')}" if done.returncode else ""

    log.info("Running %s, %d at once", ", ".join(jobs) or "nothing", at_once)
    with ThreadPoolExecutor(at_once) as pool:
        failures = list(filter(None, pool.map(run, jobs)))
    require(not failures, "; ".join(failures))
