"""Process-wide JAX set-up."""

import ctypes
import importlib.util
import json
import logging
import platform
import sys
from collections.abc import Iterable, Mapping

import jax

from glhg_jax.files import PathLike, cache_directory, json_lines, write_bytes
from glhg_jax.training.distributed import is_leader, join_cluster

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
# On an accelerator the workspace is not the host's, and one arena would only slow the compiler's threads.
_ACCELERATOR_PLUGINS = ("jax_plugins", "libtpu")


def use_compilation_cache() -> None:
    """Keeps compiled programs on disk, unless the user has chosen a place through JAX's own setting."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_directory("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks. Otherwise every call on a CPU faults its gigabytes of workspace in afresh."""
    if platform.libc_ver()[0] == "glibc" and not any(importlib.util.find_spec(name) for name in _ACCELERATOR_PLUGINS):
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)
        # Calls from a thread of their own now and then miss the last call's block, and the heap grows by another.
        jax.config.update("jax_cpu_enable_async_dispatch", False)


def start() -> None:
    """What a command does before it touches a device."""
    keep_freed_memory()
    join_cluster()
    use_compilation_cache()
    if not is_leader():
        logging.getLogger("glhg_jax").setLevel(logging.ERROR)


def report(result: Mapping[str, object]) -> None:
    """A command's result, printed once however many processes run it."""
    if is_leader():
        print(json.dumps(result), flush=True)


def write_rows(path: PathLike | None, rows: Iterable[Mapping[str, object]]) -> None:
    """JSON Lines, to a file or else to stdout, written by one process."""
    if is_leader() and path:
        write_bytes(path, json_lines(rows))
    elif is_leader():
        sys.stdout.buffer.write(json_lines(rows))
        sys.stdout.flush()
