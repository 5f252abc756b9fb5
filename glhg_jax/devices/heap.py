"""glibc's heap, where a CPU's computations get their gigabytes of workspace."""

import ctypes
import importlib.util
import platform
from functools import cache

import jax

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
# On an accelerator the workspace is not the host's, and one arena would only slow the compiler's threads.
_ACCELERATOR_PLUGINS = ("jax_plugins", "libtpu")


@cache
def _holds_workspace() -> bool:
    return platform.libc_ver()[0] == "glibc" and not any(map(importlib.util.find_spec, _ACCELERATOR_PLUGINS))


def keep_freed_memory() -> None:
    """Has large blocks reused. Otherwise every call faults its workspace in afresh."""
    if _holds_workspace():
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)
        # Calls from a thread of their own now and then miss the last call's block, and the heap grows by another.
        jax.config.update("jax_cpu_enable_async_dispatch", False)


def release_freed_memory() -> None:
    """For after other work, which splits the free block: the next call takes a new one, and both would be resident."""
    if _holds_workspace():
        ctypes.CDLL(None).malloc_trim(0)
