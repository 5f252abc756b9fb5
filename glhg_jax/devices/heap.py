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
def _workspace_is_on_heap() -> bool:
    return platform.libc_ver()[0] == "glibc" and not any(map(importlib.util.find_spec, _ACCELERATOR_PLUGINS))


def keep_freed_memory() -> None:
    """Makes malloc reuse large blocks. Otherwise every call page-faults its whole workspace in again."""
    if _workspace_is_on_heap():
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)
        # With asynchronous dispatch a call sometimes fails to reuse the last call's block, so the heap grows.
        jax.config.update("jax_cpu_enable_async_dispatch", False)


def release_freed_memory() -> None:
    """Returns free memory to the system. Call it after other work has fragmented the freed workspace.

    The next computation then allocates a new workspace, and both would otherwise stay resident.
    """
    if _workspace_is_on_heap():
        ctypes.CDLL(None).malloc_trim(0)
