"""Matrix products, with gradients that XLA's CPU backend runs at full speed."""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

initial_weights = nn.initializers.normal(0.02)
_LANES = 16


def _transposed(x: Float[Array, "... m n"]) -> Float[Array, "... n m"]:
    """In a branch that is always taken, because XLA moves nothing across one.

    A transpose that it folds into a product loses the fast kernels, and one that it fuses with a copy is not tiled.
    """
    always = jax.lax.optimization_barrier(True)
    return jax.lax.cond(always, jnp.matrix_transpose, lambda x: jnp.zeros_like(x.mT), x)


def _summed_over_rows(a: Float[Array, "... rows m"], b: Float[Array, "... rows n"]) -> Float[Array, "... m n"]:
    """a.T @ b, transposing the narrower of the two."""
    return _transposed(_transposed(b) @ a) if a.shape[-1] > b.shape[-1] else _transposed(a) @ b


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _product(a: Array, b: Array, transpose: bool) -> Array:
    return a @ (b.mT if transpose else b)


def _gradients(transpose: bool, inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    a, b = inputs
    rows = [x.reshape(*b.shape[:-2], -1, x.shape[-1]) for x in ((gradient, a) if transpose else (a, gradient))]
    return _product(gradient, b, not transpose), _summed_over_rows(*rows)


_product.defvjp(lambda a, b, transpose: (_product(a, b, transpose), (a, b)), _gradients)


def _narrow_product(x: Float[Array, "... m"], weights: Float[Array, "n m"]) -> Float[Array, "... n"]:
    """The CPU kernels repack their right operand in every call. For a few rows that must not be the weights."""
    rows = x.reshape(-1, x.shape[-1])
    columns = jax.lax.optimization_barrier(jnp.pad(rows, ((0, -len(rows) % _LANES if len(rows) > 1 else 0), (0, 0))).T)
    return jax.lax.optimization_barrier(weights @ columns).T[: len(rows)].reshape(*x.shape[:-1], -1)


def product(
    a: Float[Array, "... rows m"], b: Array, dtype: DTypeLike | None = None, *, transpose: bool = False
) -> Float[Array, "... rows n"]:
    """a @ b, or with `transpose` a @ b.T, as `dtype`. `b` is one matrix, or one for each of `a`'s."""
    if jax.default_backend() != "cpu" or a.dtype != jnp.float32:
        return jnp.matmul(a, b.mT if transpose else b, preferred_element_type=dtype)
    if b.ndim == 2 and jax.device_count() == 1 and math.prod(a.shape[:-1]) <= 4 * _LANES:
        return _narrow_product(a, b if transpose else b.T)
    return _product(a, b, transpose)


Dense = partial(nn.Dense, dot_general=lambda x, kernel, *_, **__: product(x, kernel))
