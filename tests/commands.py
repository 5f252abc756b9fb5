"""Running the commands as a user does."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax

from glhg_jax.inference.predictor import load_predictor
from glhg_jax.store.run_files import read_rows
from glhg_jax.store.saved import read_manifest

ROOT = Path(__file__).parents[1]
NEW_CONVERSATIONS = ROOT / "glhg_jax" / "data" / "sample" / "new_conversations.jsonl"


def start(verb, *flags, devices=1, launcher=(), env=None, **options):
    command = [*launcher, sys.executable, "-m", f"glhg_jax.{verb}", *map(str, flags)]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | (env or {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, env=environment, text=True, **pipes | options)


def finish(process, status=0, text=None):
    try:
        out, err = process.communicate(text, timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def run(verb, *flags, status=0, text=None, **options):
    return finish(start(verb, *flags, **options), status, text)


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.005)


def losses(workdir):
    return {row["step"]: row["loss"] for row in read_rows(workdir)}


def json_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def best_params(workdir):
    return jax.device_get(load_predictor(workdir, read_manifest(workdir, {})).params)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
