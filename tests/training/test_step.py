import dataclasses

import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

from glhg_jax.config import TrainConfig
from glhg_jax.data.batch import PAD, Capacity
from glhg_jax.data.batches import take
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.store.state import abstract_state, make_params, make_state
from glhg_jax.training.optimizer import learning_rate, make_optimizer
from glhg_jax.training.step import gradients, make_step
from tests.tiny import ARCHITECTURE, random_batch, random_model

compiled = jax.jit(gradients, static_argnums=(0, 1))


def batch_of(rows):
    return jax.tree.map(lambda x: take(x, np.array(rows)), random_batch())


@pytest.mark.slow
def test_accumulation_remat_and_empty_slots_change_nothing():
    model, params = random_model()
    whole = compiled(model, Capacity(), params, batch_of([[0, 1, 2, 3]]), 5)
    parts = compiled(model.clone(remat=True), Capacity(), params, batch_of([[3, PAD, PAD], [0, 1, 2]]), 5)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), whole, parts)
    assert whole[1]["loss"] == pytest.approx(0.5 * whole[1]["reply_nll"] + 0.5 * whole[1]["problem_nll"])


def test_every_parameter_trains_from_its_initial_value():
    model, mesh = random_model(dataclasses.replace(ARCHITECTURE, encoder_layers=1, decoder_layers=1))[0], make_mesh()
    optimizer = make_optimizer(TrainConfig(weight_decay=0.0))
    target = abstract_state(model, optimizer, mesh)
    state = first = make_state(make_params(model, target.params, {}), optimizer, target)
    before, step = jax.tree.map(np.array, state.params), make_step(model, optimizer, Capacity(), target, mesh)
    for number in range(2):  # The graph's gates open in the first step.
        state, metrics = step(state, batch_of([[0, 1, 2, 3]]), 1e-3, 0, number, np.zeros(1))
    moved = flatten_dict(jax.tree.map(lambda a, b: np.abs(a - b).max(), before, state.params), sep="/")
    assert [name for name, change in moved.items() if change < 1e-4] == []
    assert metrics["graph_change"] > 0
    assert first.params["backbone"]["embedding"].is_deleted()


def test_the_optimizer_is_adamw_with_a_higher_rate_for_new_parameters():
    params = {name: {"kernel": np.ones(3, "f"), "bias": np.ones(3, "f")} for name in ("backbone", "reasoner")}
    decayed = {name: {"kernel": True, "bias": False} for name in params}
    ours = make_optimizer(TrainConfig())
    theirs = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1.0, 0.9, 0.99, weight_decay=0.01, mask=decayed))
    states, random = [ours.init(params), theirs.init(params)], np.random.default_rng(0)
    for _ in range(3):
        grads = jax.tree.map(lambda x: random.standard_normal(3, "f"), params)
        (found, expected), states = zip(
            *(o.update(grads, s, params) for o, s in zip((ours, theirs), states, strict=True)), strict=True
        )
    expected["reasoner"] = optax.tree.scale(30, expected["reasoner"])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), found, expected)


def test_schedule():
    rates = [learning_rate(TrainConfig(learning_rate=1.0, warmup_steps=2), step, 6) for step in range(1, 7)]
    assert rates == [0.5, 1, 1, 0.75, 0.5, 0.25]
