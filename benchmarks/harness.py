"""What the benchmarks share: their inputs, and timing a process."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from filelock import FileLock

from glhg_jax.config import Config

HERE = Path(__file__).parent
STEP_SETTINGS = {"data.situation_length": 48}  # As in torch_peer.py.
TURNS = "GLHG_BENCHMARK_TURNS"


class FailedError(Exception):
    pass


class Finished(NamedTuple):
    stdout: str
    seconds: float
    peak_gb: float


def run_python(arguments: Sequence[object], env: Mapping[str, str] | None = None) -> Finished:
    """The time from the process's start to its end, and its peak resident memory on the host."""
    with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        begun = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=out, stderr=err, env={**os.environ, **(env or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - begun, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise FailedError(err.read()[-3000:])
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)  # Linux counts in KiB.
        return Finished(out.read(), round(seconds, 1), round(peak_bytes / 1e9, 2))


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    """Both default to the folder of public data that the tests use, if it is there, and otherwise to the hub."""
    data, paper = Path(os.environ.get("GLHG_TEST_DATA") or HERE.resolve().parents[1] / "shared" / "data"), Config()
    parser.add_argument("--source", default=str(data / "esconv") if data.is_dir() else paper.data.source)
    backbone = str(data / "blenderbot_small") if data.is_dir() else paper.model.backbone
    parser.add_argument("--backbone", default=backbone, help="BlenderBot-small's config and tokenizer")


def add_precision_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", default=Config().mesh.precision, help="our mesh.precision")


@contextlib.contextmanager
def own_turn() -> Iterator[None]:
    """Where processes warm up side by side, this waits until the machine is the caller's alone."""
    if TURNS not in os.environ:
        yield
        return
    ready = Path(os.environ[TURNS])
    ready.touch()
    with FileLock(ready.with_name("turn")):
        yield


def median_ms(work: Callable[[int], object], rounds: int, warm_ups: int = 1) -> float:
    """`work` gets the number of its call."""
    for number in range(warm_ups):
        work(number)
    times = []
    with own_turn():
        for number in range(warm_ups, warm_ups + rounds):
            begun = time.perf_counter()
            work(number)
            times.append(1e3 * (time.perf_counter() - begun))
    return statistics.median(times)
