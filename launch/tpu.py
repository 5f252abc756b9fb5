"""Creates a Cloud TPU slice and runs a command on all its workers, through gcloud. See docs/launch.md."""

import argparse
import io
import os
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

CHECKOUT = Path(__file__).resolve().parents[1]
ARCHIVE = "glhg.tar.gz"
MANIFEST = ".shipped"
NEVER_SHIPPED = re.compile(r"(\.venv[^/]*|runs)(/|$)")

# Google's "TPU software versions" page, for JAX, by the part of the accelerator type before the hyphen.
RUNTIMES = {
    "v2": "tpu-ubuntu2204-base",
    "v3": "tpu-ubuntu2204-base",
    "v4": "tpu-ubuntu2204-base",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}

# The scripts below run on a worker, in ~/glhg, and take whatever the user typed as "$1", "$2" and so on.
# A lock shows whether a command is running. A crash or a reboot releases it, where a pid file would go stale.
PRELUDE = """\
set -eu
fail() { echo "$(hostname): $1" >&2; exit 1; }
mkdir -p ~/glhg/code
cd ~/glhg
exec 9> lock
"""

CLAIM = """\
flock -n 9 || fail "a command is still running; stop it first"
rm -f pid
"""

# Only files of the previous install are removed, so runs and outputs beside them stay. The TPU images come with a
# Python that is too old, so uv fetches one.
INSTALL = f"""{CLAIM}\
rm -f installed
(cd code; [ ! -f {MANIFEST} ] || xargs -0 rm -f -- < {MANIFEST})
tar -xzf ~/{ARCHIVE} -C code
[ -x uv/bin/uv ] || python3 -m pip install --quiet --target uv uv
[ -x venv/bin/python ] || uv/bin/uv venv --python 3.14 venv
uv/bin/uv pip install --quiet --python venv/bin/python --editable "./code[$1]"
touch installed
echo "$(hostname): installed"
"""

# Inherits the lock and holds it until the command ends.
SUPERVISE = """\
echo "--- started $(date -u)"
"$@" 9>&- &
echo $! > ../pid
wait $!
echo "--- exited with status $?"
"""

# ssh returns only once nothing holds its streams, hence the three redirections.
RUN = f"""{CLAIM}\
[ -f installed ] || fail "nothing is installed; run install first"
export PATH="$PWD/venv/bin:$PATH" GLHG_DISTRIBUTED=auto PYTHONUNBUFFERED=1
cd code
command -v "$1" > /dev/null || fail "no such program: $1"
setsid nohup sh -c {shlex.quote(SUPERVISE)} sh "$@" >> ../log 2>&1 < /dev/null &
for _ in $(seq 200); do
  if [ -s ../pid ]; then echo "$(hostname): started"; exit; fi
  sleep 0.05
done
fail "the command did not start; is the disk full?"
"""

# The process may already be on its way out, since a signal to any one worker stops them all.
STOP = """\
if flock -n 9; then echo "$(hostname): nothing is running"; exit; fi
[ -s pid ] || fail "an install or a start is in progress; try again"
kill -s "$1" "$(cat pid)" 2> /dev/null || true
flock -w "$2" 9 || fail "still running after $2 s; stop --force kills it without saving"
echo "$(hostname): stopped"
"""

LOGS = """\
[ -f log ] || fail "no log yet; run a command first"
tail "$@" log | sed -u "s/^/$(hostname): /"
"""


def fail(message: str, status: int = 2) -> NoReturn:
    print(f"tpu.py: {message}", file=sys.stderr)
    sys.exit(status)


def gcloud(options: argparse.Namespace, *words: str) -> None:
    """Runs `gcloud compute tpus WORDS` in the slice's zone and project, or prints it in a dry run."""
    command = ["gcloud", "compute", "tpus", *words]
    command += [f"--{flag}={value}" for flag in ("zone", "project") if (value := getattr(options, flag))]
    if options.dry_run:
        print(shlex.join(command))
        return
    try:
        status = subprocess.run(command).returncode
    except FileNotFoundError:
        fail("gcloud is not on PATH; install the Google Cloud CLI", 127)
    if status:
        fail(f"gcloud compute tpus {words[0]} {words[1]} failed", status if status > 0 else 128 - status)


def ssh(options: argparse.Namespace, script: str, *arguments: str, worker: str = "all") -> None:
    # The one place where the user's text enters a shell script.
    command = f"{shlex.join(['set', '--', *arguments])}\n{PRELUDE}{script}"
    gcloud(options, "tpu-vm", "ssh", options.name, f"--worker={worker}", f"--command={command}")


def create(options: argparse.Namespace) -> None:
    runtime = options.runtime_version or RUNTIMES.get(options.accelerator_type.partition("-")[0])
    if runtime is None:
        known = ", ".join(f"{family}-N" for family in RUNTIMES)
        fail(f"no runtime is known for {options.accelerator_type}: use one of {known}, or pass --runtime-version")
    flags = [f"--accelerator-type={options.accelerator_type}", *(["--spot"] if options.spot else []), *options.rest]
    if options.queued:
        # The slice takes the request's name, so that the other subcommands need not know how it was made.
        flags = [f"--node-id={options.name}", f"--runtime-version={runtime}", *flags]
        gcloud(options, "queued-resources", "create", options.name, *flags)
    else:
        gcloud(options, "tpu-vm", "create", options.name, f"--version={runtime}", *flags)


def shipped_files() -> list[str]:
    """The working tree as it is now, committed or not, without what git ignores."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listing = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=True).stdout
    except FileNotFoundError, subprocess.CalledProcessError:
        fail(f"install asks git which files to ship, and `git ls-files` fails in {CHECKOUT}")
    names = set(os.fsdecode(listing).split("\0"))
    return sorted(name for name in names if (CHECKOUT / name).is_file() and not NEVER_SHIPPED.match(name))


def pack(path: Path) -> None:
    names = shipped_files()
    listing = b"\0".join(map(os.fsencode, names))
    manifest = tarfile.TarInfo(MANIFEST)
    manifest.size = len(listing)
    # A link's target need not exist on the worker, so its content is packed instead.
    with tarfile.open(path, "w:gz", dereference=True) as archive:
        archive.addfile(manifest, io.BytesIO(listing))
        for name in names:
            archive.add(CHECKOUT / name, name)


def install(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / ARCHIVE
        if options.dry_run:
            print(f"# pack the checkout into {archive}")
        else:
            pack(archive)
        gcloud(options, "tpu-vm", "scp", str(archive), f"{options.name}:", "--worker=all")
    ssh(options, INSTALL, ",".join(["tpu", *options.extra]))


def run(options: argparse.Namespace) -> None:
    ssh(options, RUN, *options.rest)


def logs(options: argparse.Namespace) -> None:
    ssh(options, LOGS, "-n", options.lines, *(["-F"] if options.follow else []), worker=options.worker)


def stop(options: argparse.Namespace) -> None:
    ssh(options, STOP, "KILL" if options.force else "TERM", options.timeout)


def delete(options: argparse.Namespace) -> None:
    flags = ["--quiet"] if options.yes else []
    if options.queued:
        # Without --force, a request whose slice is running cannot be deleted.
        gcloud(options, "queued-resources", "delete", options.name, "--force", *flags)
    else:
        gcloud(options, "tpu-vm", "delete", options.name, *flags)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        fail(message)


def digits(text: str) -> str:
    if not re.fullmatch(r"[0-9]+", text):
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return text


def slice_name(text: str) -> str:
    # scp would read a colon or an @ as part of an address.
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a slice name; use letters, digits and hyphens")
    return text


def build_parser() -> Parser:
    parser = Parser(description=__doc__)
    subparsers = parser.add_subparsers(dest="subcommand", required=True)

    def add(name: str, summary: str) -> Parser:
        sub = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument("name", type=slice_name, help="the slice's name")
        sub.add_argument("--zone", help="default: gcloud's compute/zone setting")
        sub.add_argument("--project", help="default: gcloud's current project")
        sub.add_argument("--dry-run", action="store_true", help="print the commands and run nothing")
        return sub

    sub = add("create", "create a slice; flags after -- go to gcloud")
    sub.add_argument("--accelerator-type", required=True, help="such as v4-32, v5litepod-16 or v6e-16")
    sub.add_argument("--runtime-version", help="default: Google's choice for JAX on that type")
    sub.add_argument("--queued", action="store_true", help="join the queue instead of failing when there is no room")
    sub.add_argument("--spot", action="store_true", help="cheaper, and may be pre-empted")
    sub = add("install", "copy this checkout to every worker and install it")
    sub.add_argument("--extra", action="append", default=[], help="an extra to install besides tpu; may be repeated")
    add("run", "start the command after -- on every worker, detached")
    sub = add("logs", "print the end of a worker's log")
    sub.add_argument("--worker", default="0", help="an index, or all (default: 0)")
    sub.add_argument("--lines", type=digits, default="50", help="default: 50")
    sub.add_argument("--follow", action="store_true", help="keep printing; Ctrl-C leaves the command running")
    sub = add("stop", "ask the command to save and exit, and wait for it")
    sub.add_argument("--timeout", type=digits, default="600", metavar="SECONDS", help="default: 600")
    sub.add_argument("--force", action="store_true", help="kill it without saving")
    sub = add("delete", "delete the slice, with everything on its disks")
    sub.add_argument("--queued", action="store_true", help="it was created with --queued")
    sub.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    return parser


def main(argv: Sequence[str]) -> None:
    split = argv.index("--") if "--" in argv else len(argv)
    options, unknown = build_parser().parse_known_args(argv[:split])
    options.rest = argv[split + 1 :]
    if options.subcommand == "run" and not options.rest:
        fail("no command: put it after --")
    if options.subcommand not in ("create", "run"):
        unknown += options.rest
    if unknown:
        fail(f"unrecognised arguments: {shlex.join(unknown)}")
    actions = {action.__name__: action for action in (create, install, run, logs, stop, delete)}
    try:
        actions[options.subcommand](options)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(sys.argv[1:])
