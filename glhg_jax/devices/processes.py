"""Several processes as one job. `jax.distributed` starts only when a launcher asks for it."""

import json
import os
import sys
from collections.abc import Callable

import jax
import numpy as np
from jax.experimental import multihost_utils

from glhg_jax.base.addresses import is_loopback
from glhg_jax.base.errors import UserError


def _reserve_stdout() -> None:
    """Gloo and NCCL announce themselves on stdout, which is for results. From here on only Python's prints reach it."""
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)


def join_cluster() -> None:
    """Follows the GLHG_* variables of docs/launch.md. Detection probes cloud metadata, so it is never the default."""
    coordinator = os.environ.get("GLHG_COORDINATOR")
    if jax.distributed.is_initialized() or not (coordinator or os.environ.get("GLHG_DISTRIBUTED") == "auto"):
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM from the training loop.
    _reserve_stdout()
    if not coordinator:
        jax.distributed.initialize()
        return
    try:
        count, index = int(os.environ["GLHG_NUM_PROCESSES"]), int(os.environ["GLHG_PROCESS_ID"])
        devices = [int(device) for device in os.environ.get("GLHG_LOCAL_DEVICE_IDS", "").split(",") if device]
        heartbeat = int(os.environ.get("GLHG_HEARTBEAT_SECONDS", "100"))
    except KeyError, ValueError:
        raise UserError("GLHG_COORDINATOR needs GLHG_NUM_PROCESSES and GLHG_PROCESS_ID, as whole numbers") from None
    jax.distributed.initialize(
        coordinator,
        count,
        index,
        local_device_ids=devices or None,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=heartbeat,
        coordinator_bind_address=coordinator if is_loopback(coordinator.rpartition(":")[0]) else None,
    )


def is_leader() -> bool:
    """True in the one process that writes logs and results."""
    return jax.process_index() == 0


def on_leader[Result](action: Callable[[], Result]) -> Result:
    """Runs `action` in one process. Every process gets its JSON result, or raises its error."""
    if jax.process_count() == 1:
        return action()
    message = b""
    if is_leader():
        try:
            message = json.dumps({"result": action()}).encode()
        except (UserError, OSError) as error:
            message = json.dumps({"error": str(error)}).encode()
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    received = multihost_utils.broadcast_one_to_all(np.frombuffer(message.ljust(size), np.uint8))
    outcome = json.loads(np.asarray(received, np.uint8).tobytes())
    if "error" in outcome:
        raise UserError(outcome["error"])
    return outcome["result"]


def on_any_host(condition: bool) -> bool:
    return condition if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.array(condition)).any())
