import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from glhg_jax.devices import precision
from glhg_jax.model.ops.linear import Quantised, product


def rounded(x, dtype):
    return torch.tensor(x).to(getattr(torch, dtype)).double().requires_grad_()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("left", "right", "transpose"),
    [
        ((1, 1, 24), (24, 40), False),  # One row.
        ((2, 5, 24), (40, 24), True),  # Few rows.
        ((2, 40, 24), (24, 40), False),
        ((2, 40, 24), (8, 24), True),
        ((2, 35, 160), (300, 160), True),  # Weights that outnumber the rows and the result.
        ((3, 2, 7, 8), (3, 2, 9, 8), True),
    ],
)
def test_a_product_and_its_gradients_are_those_of_the_rounded_operands(left, right, transpose, dtype):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape, np.float32) for shape in (left, right))
    weights = random.standard_normal((*left[:-1], right[-2 if transpose else -1]), np.float32)

    @jax.jit
    def ours(a, b):
        result, backward = jax.vjp(lambda a, b: product(a, b, dtype, transpose=transpose), a, b)
        return result, *backward(weights)

    first, second = rounded(a, dtype), rounded(b, dtype)
    expected = first @ (second.mT if transpose else second)
    expected.backward(rounded(weights, dtype))
    for found, wanted in zip(ours(a, b), (expected.detach(), first.grad, second.grad), strict=True):
        assert found.dtype == jnp.float32
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("backend", "instructions", "width", "expected"),
    [
        ("cpu", True, 512, "bfloat16"),
        ("cpu", True, 128, "float32"),
        ("cpu", False, 512, "float32"),
        ("gpu", False, 128, "bfloat16"),
    ],
)
def test_bfloat16_is_the_default_only_where_it_is_faster(monkeypatch, backend, instructions, width, expected):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(precision, "cpu_multiplies_bfloat16", lambda: instructions)
    assert precision.product_type("auto", width) == expected
    assert precision.product_type("float32", width) == "float32"


def test_a_huge_entry_does_not_take_all_the_steps_of_int8():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((4, 192), np.float32), random.standard_normal((192, 40), np.float32)
    a[:, 7], b[7] = 300, 0  # As in a trained model, whose next layer all but ignores it.
    error = np.abs(product(a, Quantised.of(jnp.array(b)), jnp.float32) - a @ b).mean()
    assert error < 0.3 * np.abs(a @ b).mean()
