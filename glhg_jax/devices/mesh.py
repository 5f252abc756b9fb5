"""The device mesh, and how parameters and batches are sharded over it."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from glhg_jax.base.errors import require

AXES = ("data", "fsdp")
AXIS_TYPES = (AxisType.Auto, AxisType.Auto)  # The compiler shards activations.
# For a smaller array, the all-gather costs more than replication does.
_SMALLEST_SHARDED = 2**12


def make_mesh(fsdp: int = 1, devices: Sequence[Any] | None = None) -> Mesh:
    """Batches are sharded over both axes, and parameters and optimizer state over `fsdp`."""
    devices = devices or jax.devices()
    require(len(devices) % fsdp == 0, f"mesh.fsdp is {fsdp}, which does not divide the {len(devices)} device(s)")
    shape = (len(devices) // fsdp, fsdp)
    if devices[0].platform == "tpu" and len(devices) == jax.device_count():
        return Mesh(mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True), AXES, AXIS_TYPES)
    return Mesh(np.array(devices).reshape(shape), AXES, AXIS_TYPES)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def _sharding(shape: tuple[int, ...], mesh: Mesh) -> NamedSharding:
    """Shards the longer of a matrix's axes that divide evenly, and never the leading axis of stacked layers."""
    even = [axis for axis in range(len(shape))[-2:] if shape[axis] % mesh.shape["fsdp"] == 0]
    if len(shape) < 2 or math.prod(shape) < _SMALLEST_SHARDED or not even or mesh.shape["fsdp"] == 1:
        return replicated(mesh)
    longest = max(even, key=lambda axis: (shape[axis], axis))  # A tie goes to the last axis.
    return NamedSharding(mesh, PartitionSpec(*[None] * longest, "fsdp"))


def sharded(shapes: Any, mesh: Mesh) -> Any:
    """Abstract arrays with their shardings: the target of initialisation, loading and restoring alike."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=_sharding(x.shape, mesh)), shapes)


def shardings(tree: Any) -> Any:
    return jax.tree.map(lambda x: x.sharding, tree)


def place(array: Any, target: jax.ShapeDtypeStruct) -> jax.Array:
    """Gives each local device only its own shard."""
    if isinstance(array, jax.Array):
        return jax.device_put(array, target.sharding)
    return jax.make_array_from_callback(target.shape, target.sharding, lambda index: np.ascontiguousarray(array[index]))


def to_host(array: jax.Array, mesh: Mesh) -> np.ndarray:
    return np.asarray(array if array.is_fully_addressable else jax.device_put(array, replicated(mesh)))


def row_sharding(mesh: Mesh, axis: int = 0) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXES))
