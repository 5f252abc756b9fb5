from functools import partial

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from jax.flatten_util import ravel_pytree

from glhg_jax.data.batch import PAD, Capacity
from glhg_jax.decoding.rules import Rules, Settings
from glhg_jax.decoding.search import search
from glhg_jax.model.ops.dropout import dropout, mix
from tests.tiny import random_batch, random_model

BATCH = random_batch()


@partial(jax.jit, static_argnames=("model", "capacity"))
def run(model, params, batch, capacity=Capacity(), seeds=None):  # noqa: B008
    return model.apply({"params": params}, batch, capacity, seeds)


@pytest.fixture(scope="module", params=["graph", "concat", "none"])
def any_model(request):
    return random_model(reasoner=request.param)


@pytest.mark.parametrize("source", ["situation", "intention", "history"])
def test_every_source_changes_the_output(any_model, source):
    tokens = getattr(BATCH, source)
    changed = BATCH._replace(**{source: np.where(tokens == PAD, PAD, (tokens + 1) % 50)})
    assert (np.abs(run(*any_model, changed).token_nll - run(*any_model, BATCH).token_nll).max(1) > 1e-4).all()


def test_padding_packing_and_neighbours_change_nothing(any_model):
    def widen(x):
        return np.pad(x, [(0, 0), (0, 3)], constant_values=x.dtype != bool and PAD) if x.ndim == 2 else x

    others = random_batch(2, seed=5)
    wider = jax.tree.map(lambda a, b: widen(np.concatenate([a, b[::-1]])), others, BATCH)
    plain, moved = run(*any_model, BATCH), run(*any_model, wider, Capacity(120, 44))
    np.testing.assert_allclose(moved.token_nll[:1:-1, :7], plain.token_nll, atol=2e-5)
    np.testing.assert_allclose(moved.terms["problem_nll"][:1:-1], plain.terms["problem_nll"], atol=2e-5)
    assert not moved.token_nll[:, 7:].any()


def test_a_later_target_token_changes_no_earlier_one():
    model, target = random_model(), BATCH.target.copy()
    target[:, 2] = (target[:, 2] + 1) % 50
    before, after = run(*model, BATCH).token_nll, run(*model, BATCH._replace(target=target)).token_nll
    np.testing.assert_array_equal(before[:, :2], after[:, :2])
    assert (before[:, 2] != after[:, 2]).all()


def test_an_empty_source_is_masked_out():
    model, params = random_model()
    empty = BATCH._replace(situation=np.full_like(BATCH.situation, PAD), intention=np.full_like(BATCH.intention, PAD))
    scores = run(model, params, empty)
    assert (scores.problem_type == PAD).all()
    assert not scores.terms["problem_nll"].any()
    absent = run(model, params, BATCH._replace(situation=BATCH.situation[:, :0], intention=BATCH.intention[:, :0]))
    np.testing.assert_allclose(scores.token_nll, absent.token_nll, atol=2e-5)


def test_packing_keeps_gradients_and_dropout_masks():
    (model, params), seeds = random_model(), np.arange(4, dtype=np.uint32)

    def gradient(capacity):
        grads = jax.jit(jax.grad(lambda p: run(model, p, BATCH, capacity, seeds).token_nll.sum()))(params)
        return flatten_dict(grads, sep="/")

    padded, packed = gradient(Capacity()), gradient(Capacity(76, 30))
    for name in padded:
        np.testing.assert_allclose(packed[name], padded[name], atol=2e-4, err_msg=name)


def test_the_gradient_through_the_pooled_nodes_is_the_true_slope():
    model, params = random_model()

    def loss(stretch):
        encoder = params["backbone"]["encoder"]
        moved = params["backbone"] | {"encoder": encoder | {"positions": encoder["positions"] * stretch}}
        return run(model, params | {"backbone": moved}, BATCH).terms["problem_nll"].sum()

    slope = jax.jit(jax.value_and_grad(loss))
    below, here, above = (jax.device_get(slope(stretch)) for stretch in (0.998, 0.999, 1.0))
    assert below[1] == pytest.approx(above[1], rel=0.01)  # No pooled maximum changes hands in between.
    assert here[1] == pytest.approx((above[0] - below[0]) / 0.002, rel=0.02)


def test_dropout_masks_are_fair_and_independent():
    kept = np.asarray(dropout(np.ones((64, 50, 128), np.float32), 0.25, mix(7, np.arange(64))))
    assert np.unique(kept).tolist() == pytest.approx([0, 4 / 3])
    assert kept.mean() == pytest.approx(1, abs=0.004)
    for axis in range(3):
        assert abs(np.corrcoef(kept.ravel(), np.roll(kept, 1, axis).ravel())[0, 1]) < 0.006


@pytest.mark.slow
def test_an_accelerators_bfloat16_activations_train_and_decode_close_to_float32(monkeypatch):
    (model, params), rules = random_model(), Rules((2, 1), 2, (0, 1), 50, range(0), 0, 1)

    def outputs(model):
        def work(params):
            loss, gradient = jax.value_and_grad(lambda p: model.apply({"params": p}, BATCH).token_nll.sum())(params)
            settings, layers = Settings(np.uint32(0), 1.0, 1.0, 1.0, 1, 1), model.for_decoding(params)
            found = search(params, layers, BATCH, settings, model=model, rules=rules, method="beam", count=2)[0]
            return loss, ravel_pytree(gradient)[0], found.log_prob

        return jax.device_get(jax.jit(work)(params))

    loss, gradient, log_probs = outputs(model)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    rough_loss, rough_gradient, rough_log_probs = outputs(model.clone(dtype="bfloat16"))
    assert rough_loss != loss
    assert rough_loss == pytest.approx(loss, rel=0.005)
    assert np.linalg.norm(rough_gradient - gradient) < 0.1 * np.linalg.norm(gradient)
    np.testing.assert_allclose(rough_log_probs, log_probs, atol=0.1)
