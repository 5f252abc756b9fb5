"""The memory that one device needs to train GLHG on BlenderBot-3B, from the compiler's analysis. Nothing is run.

python benchmarks/memory.py --devices=8
"""

import argparse
import json
import math
from functools import partial
from typing import Any

import jax
import numpy as np

from glhg_jax.config import Config
from glhg_jax.data.batch import Batch, Capacity
from glhg_jax.devices.mesh import make_mesh, replicated, row_sharding
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.glhg import Glhg
from glhg_jax.store.state import abstract_state
from glhg_jax.training.optimizer import make_optimizer
from glhg_jax.training.step import make_step

BLENDERBOT_3B = Architecture("blenderbot", 8008, 2560, 128, 2, 32, 10240, 24, 32, 10240, "gelu", True, 0.1, 0, 0, (1,))


def abstract_step(architecture: Architecture, config: Config, mesh: Any) -> tuple[Any, tuple[Any, ...]]:
    """The real train step, and the shapes of its arguments with every row at its full length."""
    model = Glhg(architecture, config.model, 12, config.mesh.precision, config.mesh.remat, mesh)
    optimizer, data, parts = make_optimizer(config.train), config.data, config.mesh.accumulate
    state = abstract_state(model, optimizer, mesh)

    def rows(*lengths: int, dtype: type = np.int32) -> jax.ShapeDtypeStruct:
        shape = (parts, config.train.batch_size // parts, *lengths)
        return jax.ShapeDtypeStruct(shape, dtype, sharding=row_sharding(mesh, 1))

    sources = rows(data.situation_length), rows(data.intention_length), rows(data.reply_length)
    batch = Batch(rows(data.history_length), rows(data.history_length, dtype=bool), *sources, rows(), rows())
    scalars = map(partial(jax.ShapeDtypeStruct, (), sharding=replicated(mesh)), (np.float32, np.uint32, np.uint32))
    signals = jax.ShapeDtypeStruct((mesh.size,), np.int32, sharding=row_sharding(mesh))
    return make_step(model, optimizer, Capacity(), state, mesh), (state, batch, *scalars, signals)


def bytes_per_device(tree: Any) -> int:
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=8)
    parser.add_argument("--rows", type=int, default=8, help="examples per device in one step")
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", args.devices)
    for remat, accumulate in ((False, 1), (True, 1), (True, 4)):
        settings = {"mesh.remat": remat, "mesh.accumulate": accumulate, "train.batch_size": args.rows * args.devices}
        config = Config().updated(settings | {"mesh.precision": "float32"})
        step, arguments = abstract_step(BLENDERBOT_3B, config, make_mesh(args.devices))
        memory = step.lower(*arguments).compile().memory_analysis()
        sizes = {"state_gib": bytes_per_device(arguments[0]), "workspace_gib": memory.temp_size_in_bytes}
        print(
            json.dumps({"devices": args.devices} | settings | {k: round(v / 2**30, 2) for k, v in sizes.items()}),
            flush=True,
        )


if __name__ == "__main__":
    main()
