import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "launch" / "tpu.py"

# Two workers, each a home folder. As with ssh, a command's output goes through a pipe that must close before it
# returns. As with gcloud, a failure on one worker does not keep the command from the other.
GCLOUD = r"""
printf '%s\0' "$@" > "$SLICE/last_call"
for word; do
  case $word in
    --worker=all) workers="0 1" ;;
    --worker=*) workers=${word#*=} ;;
    --command=*) script=${word#*=} ;;
  esac
done
status=${GCLOUD_STATUS:-0}
for WORKER in $workers; do
  export WORKER HOME="$SLICE/worker $WORKER"
  case $4 in
    scp) [ "$6" = pod: ] && cp "$5" "$HOME" ;;
    ssh) (cd && bash -o pipefail -c 'bash -c "$0" | cat' "$script") ;;
  esac || status=$?
done
exit $status
"""

# The image's own Python, asked to install uv.
PYTHON3 = """
[ "$*" = "-m pip install --quiet --target uv uv" ] && mkdir -p uv/bin && cp "$(command -v stand-in-uv)" uv/bin/uv
"""

UV = f"""
echo "$*" >> ~/uv_calls
[ "$1" != venv ] || {{ mkdir -p venv/bin && ln -s {shlex.quote(sys.executable)} venv/bin/python; }}
[ "$1" != pip ] || exit "${{UV_STATUS:-0}}"
"""


class Slice:
    """A small checkout that holds the launcher, and the stand-in slice that it talks to."""

    def __init__(self, folder, env):
        self.folder = folder
        self.checkout = folder / "my checkout"
        self.homes = [folder / f"worker {index}" for index in range(2)]
        self.env = {**env, "SLICE": str(folder), "HOME": str(folder)}
        for path in (self.checkout / "launch", *self.homes):
            path.mkdir(parents=True)
        self.launcher = [sys.executable, "-S", shutil.copy(SCRIPT, self.checkout / "launch")]
        self.git("init")

    def git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.checkout, env=self.env, check=True, capture_output=True)

    def __call__(self, subcommand, *arguments, **env):
        command = [*self.launcher, subcommand, "pod", *arguments]
        return subprocess.run(command, env={**self.env, **env}, capture_output=True, text=True, timeout=20)

    def ok(self, *arguments):
        result = self(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refused(self, *arguments, **env):
        result = self(*arguments, **env)
        assert result.returncode != 0
        return result.stderr

    def last_call(self):
        return (self.folder / "last_call").read_text().split("\0")[:-1]


@pytest.fixture
def tpu(tmp_path, programs, trainer):
    programs.allow("bash", "cat", "cp", "date", "flock", "git", "gzip", "ln", "mkdir", "nohup", "rm", "sed", "seq")
    programs.allow("setsid", "sh", "sleep", "tail", "tar", "touch", "xargs")
    for name, script in {"gcloud": GCLOUD, "python3": PYTHON3, "stand-in-uv": UV, "hostname": "echo w$WORKER"}.items():
        programs.write(name, script)
    return Slice(tmp_path, {"PATH": str(programs.folder), **trainer.env})


@pytest.fixture
def running(tpu, trainer):
    tpu.ok("install")
    tpu.ok("run", "--", *trainer.command)
    for index in range(2):
        trainer.read("started", index)
    return tpu


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "create --accelerator-type=v4-32 --zone=z --project=p",
            "tpu-vm create pod --version=tpu-ubuntu2204-base --accelerator-type=v4-32 --zone=z --project=p",
        ),
        (
            "create --accelerator-type=v5litepod-16 --queued --spot -- --network=n",
            "queued-resources create pod --node-id=pod --runtime-version=v2-alpha-tpuv5-lite"
            " --accelerator-type=v5litepod-16 --spot --network=n",
        ),
        (
            "create --accelerator-type=v9-8 --runtime-version=r --spot",
            "tpu-vm create pod --version=r --accelerator-type=v9-8 --spot",
        ),
        ("delete", "tpu-vm delete pod"),
        ("delete --queued --yes", "queued-resources delete pod --force --quiet"),
    ],
)
def test_create_and_delete_use_the_documented_flags(tpu, arguments, expected):
    tpu.ok(*arguments.split())
    assert tpu.last_call() == ["compute", "tpus", *expected.split()]


def test_install_ships_the_working_tree_to_every_worker(tpu):
    shipped = {"tracked.py", "new file's.py", "pkg/runs/kept.py", ".gitignore"}
    for name in [*shipped, "deleted.py", "ignored.bin", ".venv/lib.py", "runs/a/metrics.jsonl"]:
        (tpu.checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (tpu.checkout / name).write_text("*.bin")
    tpu.git("add", "tracked.py", "deleted.py")
    (tpu.checkout / "tracked.py").write_text("edited")
    (tpu.checkout / "deleted.py").unlink()
    tpu.ok("install", "--extra=rerank")
    for home in tpu.homes:
        code = home / "glhg" / "code"
        files = {str(path.relative_to(code)) for path in code.rglob("*") if path.is_file()}
        assert files == shipped | {"launch/tpu.py", ".shipped"}
        assert (code / "tracked.py").read_text() == "edited"
        assert (home / "uv_calls").read_text().splitlines() == [
            "venv --python 3.14 venv",
            "pip install --quiet --python venv/bin/python --editable ./code[tpu,rerank]",
        ]


def test_installing_again_drops_old_code_and_keeps_outputs(tpu):
    (tpu.checkout / "old module.py").touch()
    tpu.ok("install")
    code = tpu.homes[1] / "glhg" / "code"
    (code / "replies.jsonl").touch()
    (tpu.checkout / "old module.py").unlink()
    tpu.ok("install")
    assert {path.name for path in code.iterdir()} == {".shipped", "launch", "replies.jsonl"}


def test_a_failed_install_cannot_be_run(tpu):
    tpu.ok("install")
    assert "tpu-vm ssh failed" in tpu.refused("install", UV_STATUS="1")
    assert "w1: nothing is installed" in tpu.refused("run", "--", "python")


def test_run_keeps_arguments_as_text_and_outlives_the_connection(tpu, trainer, spawn, awkward_arguments):
    tpu.ok("install")
    command = [*tpu.launcher, "run", "pod", "--", "python", *trainer.command[1:], *awkward_arguments]
    launcher = spawn(command, env=tpu.env)
    assert launcher.communicate(timeout=20) == ("w0: started\nw1: started\n", "")
    for index, home in enumerate(tpu.homes):
        started = trainer.read("started", index)
        assert started["argv"] == awkward_arguments
        assert started["env"] == {"GLHG_DISTRIBUTED": "auto"}
        assert Path(started["cwd"]) == home / "glhg" / "code"
        assert os.getsid(started["pid"]) != launcher.pid
        os.kill(started["pid"], signal.SIGHUP)
    tpu.ok("stop")
    assert trainer.has("saved", 0)
    assert trainer.has("saved", 1)


def test_stop_saves_and_the_logs_say_so(running, trainer):
    assert running.ok("stop") == "w0: stopped\nw1: stopped\n"
    for index in range(2):
        assert not trainer.alive(index)
        assert trainer.read("saved", index) == [signal.SIGTERM]
    assert running.ok("logs", "--lines=2") == "w0: output of 0\nw0: --- exited with status 143\n"
    assert "w1: output of 1" in running.ok("logs", "--worker=all")
    assert "w0: nothing is running" in running.ok("stop")


def test_following_the_log_shows_new_lines(running, trainer, spawn):
    follower = spawn([*running.launcher, "logs", "pod", "--follow", "--lines=1"], env=running.env)
    assert follower.stdout.readline() == "w0: output of 0\n"
    trainer.exit(0, 3)
    assert follower.stdout.readline() == "w0: --- exited with status 3\n"
    os.killpg(follower.pid, signal.SIGINT)
    assert follower.wait(20) == 130
    assert trainer.alive(1)


def test_a_busy_slice_refuses_run_and_install(running, trainer):
    assert "still running" in running.refused("run", "--", *trainer.command)
    assert "still running" in running.refused("install")
    running.ok("stop")
    assert trainer.has("saved", 0)


def test_a_stuck_command_can_be_killed_and_run_again(running, trainer):
    trainer.hold_save(1)
    assert "w1: still running after 0 s" in running.refused("stop", "--timeout=0")
    running.ok("stop", "--force")
    assert not trainer.alive(1)
    assert running.ok("run", "--", "python", "-V") == "w0: started\nw1: started\n"


def test_a_worker_names_what_is_missing(tpu):
    assert "no log yet" in tpu.refused("logs")
    assert "run install first" in tpu.refused("run", "--", "python")
    tpu.ok("install")
    assert "no such program: pyhton" in tpu.refused("run", "--", "pyhton")


@pytest.mark.parametrize("line", ["create --accelerator-type=v6e-8", "install", "logs", "stop", "delete"])
def test_a_dry_run_runs_nothing(tpu, line):
    assert "gcloud compute tpus tpu-vm" in tpu.ok(*line.split(), "--dry-run")
    assert not (tpu.folder / "last_call").exists()


def test_a_dry_run_prints_the_command_that_would_run(tpu, awkward_arguments):
    printed = tpu.ok("run", "--zone=z", "--dry-run", "--", "python", *awkward_arguments)
    assert not (tpu.folder / "last_call").exists()
    tpu("run", "--zone=z", "--", "python", *awkward_arguments)
    assert shlex.split(printed) == ["gcloud", *tpu.last_call()]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("create", "--accelerator-type"),
        ("create --accelerator-type=v5e-8", "v5litepod-N"),
        ("run python -m glhg_jax.train", "put it after --"),
        ("run --config=x -- python", "unrecognised arguments: --config=x"),
        ("stop -- now", "unrecognised arguments: now"),
        ("logs --lines=many", "whole number"),
    ],
)
def test_a_mistake_gets_one_line(tpu, line, cause):
    (message,) = tpu.refused(*line.split()).splitlines()
    assert cause in message
    assert not (tpu.folder / "last_call").exists()


def test_missing_tools_are_named_and_gcloud_status_is_kept(tpu, programs):
    assert tpu("delete", GCLOUD_STATUS="7").returncode == 7
    for name in ("gcloud", "git"):
        (programs.folder / name).unlink()
    assert tpu.refused("delete") == "tpu.py: gcloud is not on PATH; install the Google Cloud CLI\n"
    (message,) = tpu.refused("install").splitlines()
    assert "git ls-files" in message
