"""Real processes: several hosts, other device counts, signals and kills."""

import json
import os
import random
import shutil
import signal
import socket
import sys
import time

import jax
import numpy as np
import pytest

from glhg_jax.studies.experiment import run_experiment
from tests.commands import best_params, finish, json_rows, losses, run, start, wait_until
from tests.tiny import CONFIG, FLAGS

TWO_BY_TWO = (sys.executable, "launch/local.py", "--processes=2", "--cpu-devices=2", "--")
NO_TEST = "--config.train.test=false"
LONG = [f"--config.train.{name}=3000" for name in ("steps", "checkpoint_every", "validate_every")]


@pytest.mark.slow
def test_two_processes_match_one(tiny_run, tmp_path):
    mesh = "--config.mesh.fsdp=2"  # So that both of the mesh's axes are in use.
    out, _ = run("train", *FLAGS, mesh, f"--workdir={tmp_path}", launcher=TWO_BY_TWO)
    assert losses(tmp_path) == pytest.approx(losses(tiny_run), abs=1e-4)
    assert json.loads(out) == pytest.approx(json.loads((tiny_run / "test_metrics.json").read_text()), rel=1e-4)


@pytest.mark.slow
def test_a_checkpoint_from_4_devices_resumes_on_1_and_on_8(tiny_run, tmp_path):
    four = tmp_path / "4"
    run("train", *FLAGS, NO_TEST, "--config.mesh.fsdp=2", f"--workdir={four}", devices=4)
    for step in ("8", "12"):
        shutil.rmtree(four / "checkpoints" / step)
    one, eight = (shutil.copytree(four, tmp_path / name) for name in "18")
    run_experiment(CONFIG.updated({"train.test": False}), one)
    assert (
        "Resuming from step 6"
        in run("train", *FLAGS, NO_TEST, "--config.mesh.fsdp=8", f"--workdir={eight}", devices=8)[1]
    )
    for workdir in (one, eight):
        assert losses(workdir) == pytest.approx(losses(tiny_run), abs=1e-4)


def test_kills_at_random_moments_change_nothing(tmp_path):
    """GLHG_TEST_KILLS raises the number. Every other kill waits for a save to be under way."""
    kills, chance = int(os.environ.get("GLHG_TEST_KILLS", "2")), random.Random(0)
    steps, killed, calm = 20 * kills, tmp_path / "killed", tmp_path / "calm"
    run_experiment(CONFIG.updated({"train.test": False, "train.steps": steps}), calm)
    flags, during_saves = [*FLAGS, NO_TEST, f"--config.train.steps={steps}", f"--workdir={killed}"], 0

    def saving():
        return set(killed.glob("checkpoints/*tmp*"))

    for kill in range(kills):
        begun, process = time.time(), start("train", *flags)
        wait_until(lambda begun=begun: any(p.stat().st_mtime > begun for p in killed.glob("run.json")), process)
        if kill % 4 != 3:  # Every fourth is killed before its first step.
            wait_until(lambda begun=begun: any(p.stat().st_mtime > begun for p in killed.glob("checkpoints")), process)
        time.sleep(chance.uniform(0, 0.8))
        if kill % 2 == 0:
            wait_until(saving, process)
        process.kill()
        finish(process, -signal.SIGKILL)
        during_saves += bool(saving())
    run("train", *flags)
    print(f"{during_saves} of {kills} kills left a save unfinished")
    assert during_saves
    assert not saving()
    assert [row["step"] for row in json_rows(killed / "metrics.jsonl")] == list(range(1, steps + 1))
    assert losses(killed) == losses(calm)
    jax.tree.map(np.testing.assert_array_equal, best_params(killed), best_params(calm))
    summaries = [json.loads((run / f"checkpoints/{steps}/_CHECKPOINT_METADATA").read_text()) for run in (killed, calm)]
    assert summaries[0]["custom_metadata"] == summaries[1]["custom_metadata"]  # The optimizer's checksum too.


def test_a_checkpoint_that_cannot_be_written_loses_nothing_older(tiny_run, tmp_path):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    flags = [*FLAGS, NO_TEST, "--config.train.steps=20", f"--workdir={workdir}"]
    launcher = ("bash", "-c", 'ulimit -f 50; exec "$@"', "bash")  # No file may pass 50 KiB.
    _, err = run(
        "train", *flags, status=1, launcher=launcher, env={"JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": str(2**40)}
    )
    assert "could not write the checkpoint of step 16" in err.splitlines()[-1]
    assert "that of step 12 is intact" in err.splitlines()[-1]
    jax.tree.map(np.testing.assert_array_equal, best_params(workdir), best_params(tiny_run))
    run_experiment(CONFIG.updated({"train.test": False, "train.steps": 20}), workdir)
    assert list(losses(workdir)) == list(range(1, 21))


def cluster():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        shared = {"GLHG_COORDINATOR": f"127.0.0.1:{probe.getsockname()[1]}", "GLHG_NUM_PROCESSES": "2"}
    return [shared | {"GLHG_PROCESS_ID": str(index), "GLHG_HEARTBEAT_SECONDS": "10"} for index in range(2)]


def hosts(workdir):
    flags = [*FLAGS, *LONG, "--config.mesh.fsdp=2", f"--workdir={workdir}"]
    processes, before = [start("train", *flags, devices=2, env=env) for env in cluster()], len(losses(workdir))
    wait_until(lambda: len(losses(workdir)) > before + 2, processes[0])
    return processes


@pytest.mark.slow
def test_a_signal_to_one_host_saves_on_all_and_a_death_ends_all(tmp_path):
    leader, other = hosts(tmp_path)
    other.send_signal(signal.SIGTERM)
    finish(other, 143)
    (saved,) = (path.name for path in (tmp_path / "checkpoints").iterdir())
    assert f"Stopped by SIGTERM and saved step {saved}" in finish(leader, 143)[1]
    leader, other = hosts(tmp_path)
    other.kill()
    finish(other, -signal.SIGKILL)
    assert f"Resuming from step {saved}" in leader.communicate(timeout=120)[1]
    assert leader.returncode != 0


def test_hosts_with_a_folder_each_are_refused_at_once(tmp_path):
    processes = [start("train", *FLAGS, f"--workdir={tmp_path / str(n)}", env=env) for n, env in enumerate(cluster())]
    errors = [process.communicate(timeout=120)[1] for process in processes]
    assert all(process.returncode for process in processes)
    assert any("not every host sees the same" in error for error in errors)
    assert not list(tmp_path.glob("*/*"))


def test_ctrl_c_saves(tmp_path):
    process = start("train", *FLAGS, *LONG, f"--workdir={tmp_path}")
    wait_until(lambda: losses(tmp_path), process)
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == [str(max(losses(tmp_path)))]
