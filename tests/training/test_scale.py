import re
from typing import NamedTuple

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh

from benchmarks.memory import BLENDERBOT_3B, abstract_step, bytes_per_device
from glhg_jax.config import Config
from glhg_jax.devices.mesh import AXES, AXIS_TYPES
from glhg_jax.devices.precision import product_type

WIDTH, HIDDEN, VOCABULARY = BLENDERBOT_3B.width, BLENDERBOT_3B.decoder_hidden, BLENDERBOT_3B.vocab_size
# Attention's output and fused projections, the feed-forward layers, and the output layer.
WEIGHTS = {(WIDTH, size) for size in (WIDTH, 2 * WIDTH, 3 * WIDTH, HIDDEN, VOCABULARY)} | {(HIDDEN, WIDTH)}


class Operand(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


def lowered_for_tpu(precision):
    """The train step of BlenderBot-3B on 64 devices: its state going in, its state coming out, and its StableHLO."""
    config = Config().updated({"mesh.remat": True, "mesh.accumulate": 2, "train.batch_size": 128})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "tpu")
        config = config.updated({"mesh.precision": product_type(precision, WIDTH).name})  # As a run resolves it.
        step, arguments = abstract_step(BLENDERBOT_3B, config, AbstractMesh((8, 8), AXES, AXIS_TYPES))
        lowered = step.trace(*arguments).lower(lowering_platforms=("tpu",))
    return arguments[0], lowered.out_info[0], lowered.as_text()


@pytest.fixture(scope="module")
def in_bfloat16():
    return lowered_for_tpu("bfloat16")


def products_with_weights(text):
    """Each dot_general of per-token values and a matrix. The problem-type head has one row per example instead."""

    def operand(tensor):
        *shape, dtype = tensor.split("x")
        return Operand(tuple(map(int, shape)), dtype)

    found = re.findall(r"stablehlo\.dot_general .* : \(tensor<(\w+)>, tensor<(\w+)>\)", text)
    products = [(operand(left), operand(right)) for left, right in found]
    products = [(tokens, weights) for tokens, weights in products if (len(tokens.shape), len(weights.shape)) == (3, 2)]
    assert {weights.shape for _, weights in products} == WEIGHTS
    return products


def test_blenderbot_3b_lowers_for_a_tpu_slice_with_its_state_divided(in_bfloat16):
    state, _, text = in_bfloat16
    whole = sum(4 * np.prod(leaf.shape) for leaf in jax.tree.leaves(state))
    assert 3 * 4 * 2.69e9 < whole < 3 * 4 * 2.8e9
    assert bytes_per_device(state) < whole / 7.9
    assert "mhlo.num_partitions = 64" in text


def test_products_with_weights_have_bfloat16_operands(in_bfloat16):
    for tokens, weights in products_with_weights(in_bfloat16[2]):
        assert weights.dtype == "bf16", (tokens, weights)
        # The logits are float32, and so is their gradient.
        assert tokens.dtype == "bf16" or tokens.shape[-1] == VOCABULARY, (tokens, weights)


def test_parameters_and_optimizer_state_stay_float32(in_bfloat16):
    for state in in_bfloat16[:2]:
        assert {leaf.dtype.name for leaf in jax.tree.leaves(state.params)} == {"float32"}
        assert {leaf.dtype.name for leaf in jax.tree.leaves(state.optimizer) if leaf.shape} == {"float32"}


def test_a_float32_config_has_no_bfloat16():
    *_, text = lowered_for_tpu("float32")
    assert {operand.dtype for product in products_with_weights(text) for operand in product} == {"f32"}
    assert "bf16" not in text
    assert all("HIGHEST" in line for line in text.splitlines() if "stablehlo.dot_general" in line)
