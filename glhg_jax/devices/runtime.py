"""Process-wide JAX set-up."""

import json
import logging
import sys
from collections.abc import Iterable, Mapping

import jax

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, cache_directory, json_lines, write_bytes
from glhg_jax.devices.heap import keep_freed_memory
from glhg_jax.devices.processes import is_leader, join_cluster


def use_compilation_cache() -> None:
    """Keeps compiled programs on disk, unless the user has chosen a place through JAX's own setting."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_directory("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def start() -> None:
    """What a command does before it touches a device."""
    keep_freed_memory()
    join_cluster()
    require(
        jax.process_count() == 1 or jax.distributed.is_initialized(),
        f"this is one of {jax.process_count()} hosts of a slice: set GLHG_DISTRIBUTED=auto on all (docs/launch.md)",
    )
    # Only the first host writes the cache. GPU hosts tune a program together, and would wait for one that skips it.
    if jax.process_count() == 1 or jax.default_backend() != "gpu":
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
        write_bytes(path, json_lines(rows), private=True)
    elif is_leader():
        sys.stdout.buffer.write(json_lines(rows))
        sys.stdout.flush()
