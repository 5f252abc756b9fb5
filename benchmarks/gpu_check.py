"""Checks the accelerator at hand against the CPU, times it beside PyTorch, and writes one JSON file. Works offline.

    python benchmarks/gpu_check.py [--output=FILE] [--rows NAME ...]

Most of the time goes into compiling, so the processes warm up side by side, and are then timed one at a time.
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from harness import HERE, TURNS, FailedError, Finished, run_python
from run import OURS, commands, summary

ROWS = ("train_16", "train_128", "beam_1", "beam_64", "sample_64")
_PARTS = ("training", "decoding", "scoring")
_TOLERANCES = {"nll_at_default_precision": 1e-2}  # Relative. The rest is float32, and has 1e-3.
_SHARED = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_DEVICE = "import jax, json; print(json.dumps([jax.default_backend(), jax.devices()[0].device_kind, jax.__version__]))"
_SET_UP = (
    "import pathlib, sys; sys.path.insert(0, sys.argv[1]); import stand_ins; folder = pathlib.Path(sys.argv[2]);"
    " stand_ins.write_corpus(folder / 'corpus'); stand_ins.write_model(folder / 'model', stand_ins.word_tokenizer())"
)
Jobs = dict[str, Future[Finished]]


def compared(name: str, found: list[float], expected: list[float]) -> dict[str, Any]:
    """`error` is relative to the whole vector's length."""
    alike = len(found) == len(expected)
    error = float(np.linalg.norm(np.subtract(found, expected)) / (np.linalg.norm(expected) or 1)) if alike else None
    return {"error": error, "passed": error is not None and error <= _TOLERANCES.get(name, 1e-3)}


def _finished(jobs: Jobs, failures: dict[str, str], prefix: str = "") -> dict[str, Finished]:
    failures |= {prefix + name: str(job.exception())[-1500:] for name, job in jobs.items() if job.exception()}
    return {name: job.result() for name, job in jobs.items() if not job.exception()}


def _checks(jobs: Jobs, failures: dict[str, str]) -> dict[str, Any]:
    numbers, checks = {name: json.loads(done.stdout) for name, done in _finished(jobs, failures).items()}, {}
    for part in (part for part in _PARTS if {f"{part} here", f"{part} cpu"} <= numbers.keys()):
        here, cpu = numbers[f"{part} here"], numbers[f"{part} cpu"]
        for name, found in here.items():
            expected = here[name.removeprefix("resumed_")] if name.startswith("resumed_") else cpu[name]
            checks[name] = compared(name, found, expected)
    return checks


def _side_by_side(folder: Path, rows: list[str], gpu: bool, failures: dict[str, str]) -> dict[str, Any]:
    env, inputs = _SHARED | {"GLHG_CACHE": str(folder / "cache")}, [folder / "model", folder / "corpus"]
    has_peer = gpu and importlib.util.find_spec("torch") and importlib.util.find_spec("transformers")
    timed: dict[str, Jobs] = {name: {} for name in rows}
    marks = {}
    with ThreadPoolExecutor(100) as pool, FileLock(folder / "turn"):
        agreement = {
            f"{part} {place}": pool.submit(run_python, [HERE / "agreement.py", part, *inputs], env | platform)
            for part in _PARTS
            for place, platform in {"here": {}, "cpu": {"JAX_PLATFORMS": "cpu"}}.items()
        }
        for name in rows:
            for side, command in commands(name, 5, folder, inputs[1], gpu=gpu).items():
                if side == OURS or has_peer:
                    ready = folder / f"{name} {side}"
                    marks[ready] = timed[name][side] = pool.submit(run_python, command, env | {TURNS: str(ready)})
        wait(agreement.values())
        while not all(ready.exists() or job.done() for ready, job in marks.items()):
            time.sleep(0.2)
    checks = _checks(agreement, failures)
    return {"checks": checks, "rows": [summary(name, _finished(timed[name], failures, f"{name} ")) for name in rows]}


def _recipe(folder: Path) -> dict[str, Any]:
    """The paper's five epochs and the test, from process start with nothing compiled."""
    settings = {"data.source": folder / "corpus", "train.init_from": folder / "model"}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    command = ["-m", "glhg_jax.train", "--config=esconv", f"--workdir={folder / 'run'}", *flags]
    done = run_python(command, {"GLHG_CACHE": str(folder / "empty")})
    ended, rows = time.time(), list(map(json.loads, (folder / "run" / "metrics.jsonl").read_text().splitlines()))
    first, last = (round(done.seconds - ended + row["time"], 1) for row in (rows[0], rows[-1]))
    timing = {"seconds": done.seconds, "first_log_at": first, "last_step_at": last, "steps": rows[-1]["step"]}
    return timing | {"validation_ppl": [row["validation_ppl"] for row in rows if "validation_ppl" in row]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", default="gpu_check.json", type=Path, metavar="FILE")
    parser.add_argument("--rows", nargs="*", default=list(ROWS), metavar="NAME", help="fewer need less GPU memory")
    args, begun = parser.parse_args(), time.monotonic()
    backend, device, version = json.loads(run_python(["-c", _DEVICE], _SHARED).stdout)
    if backend == "tpu":
        parser.error("a TPU serves one process at a time; run agreement.py there, and again with JAX_PLATFORMS=cpu")
    failures: dict[str, str] = {}
    report = {"device": device, "jax": version, "host_cores": os.cpu_count(), "failures": failures}

    def save() -> None:
        args.output.write_text(json.dumps(report | {"seconds": round(time.monotonic() - begun)}, indent=2) + "\n")

    with tempfile.TemporaryDirectory() as name:
        run_python(["-c", _SET_UP, HERE, name], {"JAX_PLATFORMS": "cpu"})
        report |= _side_by_side(Path(name), args.rows, backend == "gpu", failures)
        save()
        try:
            report["recipe"] = _recipe(Path(name))
        except FailedError as error:
            failures["recipe"] = str(error)[-1500:]
    wrong = [*failures, *(name for name, check in report["checks"].items() if not check["passed"])]
    report["passed"] = not wrong
    save()
    print(f"Wrote {args.output}", file=sys.stderr)
    sys.exit(f"Failed: {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
