import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Stands in for a trainer: records how it was started and each signal it gets, then "saves" once the test lets it.
TRAINER = """
import json, os, signal, sys, time

folder = os.environ["RECORDS"]
name = os.environ.get("GLHG_PROCESS_ID") or os.environ["WORKER"]
signals = []

def record(kind, value):
    path = f"{folder}/{kind}.{name}"
    with open(path + "~", "w") as file:
        json.dump(value, file)
    os.replace(path + "~", path)

for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, frame: signals.append(number))
print("output of", name, flush=True)
env = {key: value for key, value in os.environ.items() if key.startswith(("GLHG_", "JAX_"))}
record("started", {"pid": os.getpid(), "argv": sys.argv[1:], "env": env, "cwd": os.getcwd()})

deadline = time.monotonic() + 30
while time.monotonic() < deadline:
    if os.path.exists(f"{folder}/exit.{name}"):
        sys.exit(json.load(open(f"{folder}/exit.{name}")))
    if signals:
        record("signalled", signals)
        if not os.path.exists(f"{folder}/hold.{name}"):
            record("saved", signals)
            sys.exit(128 + signals[0])
    time.sleep(0.01)
sys.exit("the test never ended this process")
"""


class Trainer:
    """Controls and observes the copies of the stand-in trainer, each named by its process index."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "trainer.py").write_text(TRAINER)
        self.command = [sys.executable, "-S", str(folder / "trainer.py")]
        self.env = {"RECORDS": str(folder)}

    def read(self, kind, index):
        path = self.folder / f"{kind}.{index}"
        wait_until(path.exists)
        return json.loads(path.read_text())

    def has(self, kind, index):
        return (self.folder / f"{kind}.{index}").exists()

    def exit(self, index, status):
        (self.folder / "exit~").write_text(str(status))
        (self.folder / "exit~").replace(self.folder / f"exit.{index}")

    def hold_save(self, index):
        (self.folder / f"hold.{index}").touch()

    def release_save(self, index):
        (self.folder / f"hold.{index}").unlink()

    def alive(self, index):
        pid = self.read("started", index)["pid"]
        try:
            # An orphan stays a zombie in a container whose first process reaps nothing.
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except FileNotFoundError, ProcessLookupError:
            return False

    def wait_dead(self, index):
        wait_until(lambda: not self.alive(index))


class Programs:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def allow(self, *names):
        for name in names:
            path = shutil.which(name)
            if path is None:
                pytest.skip(f"needs {name}")
            (self.folder / name).symlink_to(path)

    def write(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}")
        (self.folder / name).chmod(0o755)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


@pytest.fixture
def trainer(tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs /proc and the util-linux commands")
    trainer = Trainer(tmp_path / "records")
    yield trainer
    for index in range(4):
        trainer.exit(index, 0)


@pytest.fixture
def spawn():
    """Starts a program as the leader of its own process group, as a terminal does, and ends it after the test."""
    processes = []

    def start(command, **options):
        # Ignored signals are inherited, and tests run under nohup or with & have some.
        command = [shutil.which("env"), "--default-signal", *command]
        pipe = subprocess.PIPE
        processes.append(
            subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()
        process.stderr.close()


@pytest.fixture
def awkward_arguments():
    """Arguments that a shell would split, expand or run if they lost their quotes."""
    return [
        "--config.data.source=two  words",
        'it\'s "quoted"',
        "$HOME ${USER} $(echo expanded)",
        "`echo expanded`",
        "a; echo second && echo third | cat",
        "--config.shape=(1, 2)",
        "* ~ #hash !bang back\\slash",
        "line\nbreak",
        "naïve",
        "",
        "--",
        "--dry-run",
    ]


@pytest.fixture
def programs(tmp_path):
    """A folder to use as the whole of PATH, so that a real gcloud or srun on this machine can never be reached."""
    return Programs(tmp_path / "bin")
