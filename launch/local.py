"""Runs one command as several `jax.distributed` processes on this machine.

python launch/local.py --processes=2 --cpu-devices=2 -- python -m glhg_jax.train --config=configs/demo.py
"""

import argparse
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from types import FrameType
from typing import NoReturn

POLL_SECONDS = 0.05
PR_SET_PDEATHSIG = 1  # From <linux/prctl.h>.
# How a command exits after it has saved on request.
STOPPED_STATUSES = (128 + signal.SIGINT, 128 + signal.SIGTERM)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = Parser(description=__doc__, allow_abbrev=False, usage="%(prog)s --processes=N [options] -- COMMAND...")
    parser.add_argument("--processes", type=count, required=True, metavar="N", help="how many processes to start")
    devices = parser.add_mutually_exclusive_group()
    devices.add_argument("--cpu-devices", type=count, metavar="N", help="simulated CPU devices for each process")
    devices.add_argument("--gpus", type=count, metavar="N", help="GPUs for each process (default: 1)")
    parser.add_argument(
        "--grace", type=float, default=5.0, metavar="SECONDS", help="wait after one process fails (default: 5)"
    )
    split = argv.index("--") if "--" in argv else len(argv)
    arguments, unknown = parser.parse_known_args(argv[:split])
    arguments.command = argv[split + 1 :]
    if not arguments.command:
        parser.error("no command: put it after --")
    if unknown:
        parser.error(f"unrecognised arguments before --: {' '.join(unknown)}")
    if not 0 <= arguments.grace < float("inf"):
        parser.error(f"--grace must be zero or more seconds, got {arguments.grace}")
    arguments.gpus = arguments.gpus or 1
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if arguments.cpu_devices is None and visible is not None:
        needed = arguments.processes * arguments.gpus
        if needed > len([gpu for gpu in visible.split(",") if gpu not in ("", "-1")]):
            parser.error(f"{needed} GPUs are needed but CUDA_VISIBLE_DEVICES={visible!r}; or pass --cpu-devices")
    return arguments


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(arguments: argparse.Namespace, port: int, index: int) -> dict[str, str]:
    """The environment of process `index`."""
    env = dict(os.environ)
    # Values left over from another launcher would turn on cluster detection or pick the wrong devices.
    env.pop("GLHG_DISTRIBUTED", None)
    env.pop("GLHG_LOCAL_DEVICE_IDS", None)
    env["GLHG_COORDINATOR"] = f"127.0.0.1:{port}"
    env["GLHG_NUM_PROCESSES"] = str(arguments.processes)
    env["GLHG_PROCESS_ID"] = str(index)
    if arguments.cpu_devices is None:
        first = index * arguments.gpus
        env["GLHG_LOCAL_DEVICE_IDS"] = ",".join(str(gpu) for gpu in range(first, first + arguments.gpus))
    else:
        env["JAX_PLATFORMS"] = "cpu"
        env["JAX_NUM_CPU_DEVICES"] = str(arguments.cpu_devices)
    return env


def die_with_launcher() -> Callable[[], None] | None:
    """A hook for a new child, so that `kill -9` on the launcher leaves no trainer holding the run. Linux only."""
    if sys.platform != "linux":
        return None
    prctl, launcher = ctypes.CDLL(None).prctl, os.getpid()

    def hook() -> None:
        prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != launcher:  # It died before the request took effect.
            os._exit(1)

    return hook


def report(message: str) -> None:
    # After a hang-up stderr may be gone, and the save must still be waited for.
    with contextlib.suppress(OSError):
        os.write(sys.stderr.fileno(), f"local.py: {message}\n".encode())


def shell_status(returncode: int) -> int:
    """Popen reports death by signal N as -N, and a shell as 128 + N."""
    return 128 - returncode if returncode < 0 else returncode


class Job:
    """The processes of one launch, and the signal that asked them to stop."""

    def __init__(self) -> None:
        self.processes: list[subprocess.Popen[bytes]] = []
        self.stop_signal: int | None = None

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.request_stop)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, carry on.
            signal.signal(signal.SIGHUP, self.request_stop)
        signal.signal(signal.SIGQUIT, lambda number, frame: sys.exit(128 + number))

    def request_stop(self, number: int, frame: FrameType | None) -> None:
        if self.stop_signal is None:
            self.stop_signal = signal.SIGTERM if number == signal.SIGHUP else number

    def start(self, arguments: argparse.Namespace) -> None:
        port = free_port()
        for index in range(arguments.processes):
            process = subprocess.Popen(
                arguments.command,
                env=environment(arguments, port, index),
                stdin=None if index == 0 else subprocess.DEVNULL,
                # Outside the terminal's process group, or Ctrl-C would arrive twice: from it and from us.
                start_new_session=True,
                preexec_fn=die_with_launcher(),
            )
            self.processes.append(process)

    def wait(self, grace: float) -> int:
        """Waits for every process, or for `grace` seconds past the first failure, and returns the exit status."""
        forwarded = False
        while True:
            if self.stop_signal is not None and not forwarded:
                forwarded = True
                report("waiting for the processes to save and exit; Ctrl-\\ kills them")
                for process in self.processes:
                    process.send_signal(self.stop_signal)
            codes = [process.poll() for process in self.processes]
            expected = (None, 0, *STOPPED_STATUSES) if forwarded else (None, 0)
            for index, code in enumerate(codes):
                if code is not None and code not in expected:
                    self.wind_down(index, shell_status(code), grace)
                    return shell_status(code)
            if None not in codes:
                return max(code or 0 for code in codes)
            time.sleep(POLL_SECONDS)

    def wind_down(self, failed: int, status: int, grace: float) -> None:
        # No SIGTERM here: it asks for a joint save, which cannot finish with one process gone. The wait lets the
        # others print their own error.
        deadline = time.monotonic() + grace
        try:
            for process in self.processes:
                process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            report(f"process {failed} exited with status {status}; killing the others")

    def kill(self) -> None:
        """Kills whatever is left, with anything the processes started."""
        for process in self.processes:
            # macOS answers "not permitted" for a group that holds only zombies.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        for process in self.processes:
            process.wait()


def main(argv: Sequence[str]) -> int:
    arguments = parse_arguments(argv)
    job = Job()
    job.listen()
    try:
        job.start(arguments)
        return job.wait(arguments.grace)
    except OSError as error:
        report(f"cannot start {arguments.command[0]}: {error.strerror}")
        return 127
    finally:
        job.kill()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
