"""Matrix products, with gradients that XLA's CPU backend runs at full speed."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import scipy.linalg
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int8

from glhg_jax.devices.precision import activation_type, on_cpu

initial_weights = nn.initializers.normal(0.02)
_initial_down = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
_ALPHA = 16
_LANES = 16  # float32 values per AVX-512 register.
_ROTATED = 64  # Entries that are mixed before rounding to int8.


def _unfused(function: Callable[[Array], Array], x: Array) -> Array:
    """`function` in an always-taken `cond` branch. XLA moves nothing across one, and so fuses nothing with it."""
    return jax.lax.cond(jax.lax.optimization_barrier(True), function, lambda x: jnp.zeros_like(function(x)), x)


def _transposed(x: Float[Array, "... m n"]) -> Float[Array, "... n m"]:
    """Folded into a product, a transpose loses the fast kernels. Fused with a copy, it is not tiled."""
    return _unfused(jnp.matrix_transpose, x)


@jax.custom_vjp
def with_stored_gradient(x: Array) -> Array:
    """The identity. On a CPU its gradient is written to memory once, and not recomputed wherever it is read."""
    return x


with_stored_gradient.defvjp(lambda x: (x, None), lambda _, g: (_unfused(jnp.positive, g) if on_cpu() else g,))


def _multiply(a: Array, b: Array, dtype: DTypeLike) -> Array:
    """Only with a float32 result does a bfloat16 product reach the CPU's bfloat16 instructions."""
    if dtype != jnp.float32 and a.size == a.shape[-1]:  # No bfloat16 kernel takes one row, so duplicate it.
        return _multiply(jnp.concatenate([a, a], -2), b, dtype)[..., :1, :]
    return jnp.matmul(a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32)


def _summed_over_rows(
    a: Float[Array, "... rows m"], b: Float[Array, "... rows n"], dtype: DTypeLike
) -> Float[Array, "... m n"]:
    """a.T @ b, transposing the narrower of the two."""
    if a.shape[-1] > b.shape[-1]:
        return _transposed(_summed_over_rows(b, a, dtype))
    return _multiply(_transposed(a), b, dtype)


def _is_narrow(a: Array, b: Array, dtype: DTypeLike) -> bool:
    """The kernels repack their right operand in every call. For a few float32 rows that must not be the weights."""
    return dtype == jnp.float32 and b.ndim == 2 and jax.device_count() == 1 and math.prod(a.shape[:-1]) <= 4 * _LANES


def _weights_first(x: Float[Array, "... m"], weights: Float[Array, "n m"], dtype: DTypeLike) -> Float[Array, "... n"]:
    """x @ weights.T, as (weights @ x.T).T."""
    rows = x.reshape(-1, x.shape[-1])
    if len(rows) == 1 and dtype == jnp.float32:
        return (weights @ rows[0]).reshape(*x.shape[:-1], -1)
    padding = -len(rows) % _LANES  # Up to a multiple of the SIMD width.
    columns = _transposed(jnp.pad(rows, ((0, padding), (0, 0))))
    return _transposed(_multiply(weights, columns, dtype))[: len(rows)].reshape(*x.shape[:-1], -1)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _product(a: Array, b: Array, dtype: DTypeLike, transpose: bool) -> Array:
    if not transpose:
        return _multiply(a, b, dtype)
    if _is_narrow(a, b, dtype):
        return _weights_first(a, b, dtype)
    if dtype == jnp.float32:
        return a @ b.mT
    # No bfloat16 kernel reads a transposed operand, so transpose whichever way moves fewer numbers.
    if b.ndim == 2 and math.prod(a.shape[:-1]) * sum(b.shape) < b.size:
        return _weights_first(a, b, dtype)
    return _multiply(a, _transposed(b), dtype)


def _gradients(dtype: DTypeLike, transpose: bool, inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    a, b = inputs
    # The gradient of b is left.T @ right, with every leading axis that b lacks flattened into the rows.
    factors = (gradient, a) if transpose else (a, gradient)
    left, right = (x.reshape(*b.shape[:-2], -1, x.shape[-1]) for x in factors)
    of_a, of_b = _product(gradient, b, dtype, not transpose), _summed_over_rows(left, right, dtype)
    return of_a.astype(a.dtype), of_b.astype(b.dtype)


_product.defvjp(lambda a, b, dtype, transpose: (_product(a, b, dtype, transpose), (a, b)), _gradients)


class Quantised(NamedTuple):
    """A weight matrix in eight bits, with a scale for each output."""

    values: Int8[Array, "inputs outputs"]
    scale: Float[Array, " outputs"]

    @classmethod
    def of(cls, kernel: Float[Array, "inputs outputs"]) -> "Quantised":
        values, scale = _in_steps(kernel.T.astype(jnp.float32))
        return cls(jnp.round(values).astype(jnp.int8).T, scale[:, 0])


def _in_steps(x: Float[Array, "rows m"]) -> tuple[Float[Array, "rows m"], Float[Array, "rows 1"]]:
    """Each row, rotated, as a multiple of a step, such that its largest entry is 127 steps.

    A few huge entries would take all the steps, so a Hadamard rotation spreads them (Ashkboos et al. 2024). Both
    operands get the same one, which leaves their product as it was.
    """
    block = math.gcd(x.shape[-1], _ROTATED)
    x = (x.reshape(-1, block) @ (scipy.linalg.hadamard(block, "float32") * block**-0.5)).reshape(x.shape)
    step = jnp.maximum(jnp.abs(x).max(-1, keepdims=True), 1e-20) / 127
    return x / step, step


def _quantised_product(a: Float[Array, "... m"], b: Quantised) -> Float[Array, "... n"]:
    steps, step = _in_steps(a.reshape(-1, a.shape[-1]).astype(jnp.float32))
    found = jnp.matmul(jnp.round(steps).astype(jnp.int8), b.values, preferred_element_type=jnp.int32)
    return (found * step * b.scale).reshape(*a.shape[:-1], -1)


def product(
    a: Float[Array, "... rows m"],
    b: Array | Quantised,
    dtype: DTypeLike,
    *,
    transpose: bool = False,
    wide: bool = False,
) -> Float[Array, "... rows n"]:
    """a @ b, or with `transpose` a @ b.T, with both rounded to `dtype`. `b` is one matrix, or one for each of `a`'s.

    The result is float32 if `wide`, and otherwise has the activations' dtype.
    """
    if isinstance(b, Quantised):
        return _quantised_product(a, b).astype(jnp.float32 if wide else activation_type(dtype))
    if not on_cpu():
        a, b = a.astype(dtype), b.astype(dtype)
        return jnp.matmul(a, b.mT if transpose else b, preferred_element_type=jnp.float32 if wide else None)
    dtype = jnp.dtype(dtype)
    if _is_narrow(a, b, dtype) and not transpose:
        b, transpose = b.T, True
    return _product(a, b, dtype, transpose)


def for_few_rows(kernel: Any) -> Any:
    """A weight matrix in the layout that is fastest for products with few rows. The function is its own inverse."""
    return kernel if isinstance(kernel, Quantised) or (on_cpu() and kernel.dtype == jnp.bfloat16) else kernel.mT


def adapter_weight(rank: int, scale: float) -> float:
    """LoRA's alpha / rank, so that one learning rate suits any rank, times `model.adapter_scale`."""
    return scale * _ALPHA / rank


class Linear(nn.Module):
    """A dense layer. With a `rank` it has a low-rank adapter (Hu et al. 2022), which starts as no change."""

    features: int
    dtype: DTypeLike
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    rank: int = 0
    scale: float = 1.0

    @nn.compact
    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... features"]:
        kernel: Any = self.get_variable("params", "kernel")
        if not isinstance(kernel, Quantised):
            kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        y = product(x, kernel, self.dtype)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(activation_type(self.dtype))
        if self.rank:
            down = self.param("adapter_down", _initial_down, (x.shape[-1], self.rank))
            up = self.param("adapter_up", nn.initializers.zeros, (self.rank, self.features))
            y += product(product(x, down, self.dtype) * adapter_weight(self.rank, self.scale), up, self.dtype)
        return y


def dense(features: int, dtype: DTypeLike, **options: Any) -> Linear:
    return Linear(features, dtype, **options)
