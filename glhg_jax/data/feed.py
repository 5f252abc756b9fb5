"""Puts a batch's examples on their devices."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from glhg_jax.data.batch import Batch
from glhg_jax.data.batches import take
from glhg_jax.devices.mesh import row_sharding


def feed(examples: Batch, rows: np.ndarray, mesh: Mesh) -> Batch:
    """The examples at `rows`, divided along its last axis. Each host gathers only its own devices' rows."""

    def part(array: np.ndarray, index: Any) -> np.ndarray:
        return take(array, rows[index[: rows.ndim]])

    sharding = row_sharding(mesh, rows.ndim - 1)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(rows.shape + x.shape[1:], sharding, partial(part, x)), examples
    )
