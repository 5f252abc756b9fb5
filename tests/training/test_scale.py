import jax
import numpy as np
from jax.sharding import AbstractMesh

from benchmarks.memory import BLENDERBOT_3B, abstract_step, bytes_per_device
from glhg_jax.config import Config
from glhg_jax.devices.mesh import AXES, AXIS_TYPES


def test_blenderbot_3b_lowers_for_a_tpu_slice_with_its_state_divided(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    config = Config().updated(
        {"mesh.remat": True, "mesh.accumulate": 2, "train.batch_size": 128, "mesh.precision": "bfloat16"}
    )
    step, arguments = abstract_step(BLENDERBOT_3B, config, AbstractMesh((8, 8), AXES, AXIS_TYPES))
    whole = sum(4 * np.prod(leaf.shape) for leaf in jax.tree.leaves(arguments[0]))
    assert 3 * 4 * 2.69e9 < whole < 3 * 4 * 2.8e9
    assert bytes_per_device(arguments[0]) < whole / 7.9
    text = step.trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
    assert "mhlo.num_partitions = 64" in text
    assert "bf16" in text
