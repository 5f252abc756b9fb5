"""What the benchmarks share: their inputs, and timing a process."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from glhg_jax.base.hub import Repository
from glhg_jax.config import Config

HERE = Path(__file__).parent
STEP_SETTINGS = {"data.situation_length": 48}  # As in torch_peer.py.
_RANDOM_WEIGHTS = """
import sys, transformers
config = transformers.AutoConfig.from_pretrained(sys.argv[1])
transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(sys.argv[1])
"""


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
            sys.exit(err.read()[-3000:])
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


def random_backbone(name: str, folder: Path) -> Path:
    """BlenderBot-small with random weights, which take as long as real ones."""
    folder.mkdir()
    for file in ("config.json", "vocab.json", "merges.txt"):
        shutil.copyfile(Repository(name).fetch(file), folder / file)
    run_python(["-c", _RANDOM_WEIGHTS, folder])
    return folder
