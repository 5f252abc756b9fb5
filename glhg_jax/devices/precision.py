"""The dtypes that the model computes in, on the hardware at hand."""

import contextlib
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

# A narrower model gains little on a CPU, and keeps the exactness of float32.
_NARROWEST_FOR_BFLOAT16 = 512


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@cache
def cpu_multiplies_bfloat16() -> bool:
    """Detects AVX-512 BF16, on Linux only. Other CPUs emulate bfloat16, which is slower than float32."""
    features = Path("/proc/cpuinfo")
    return features.exists() and b"avx512_bf16" in features.read_bytes()


def multiplies_bfloat16() -> bool:
    return not on_cpu() or cpu_multiplies_bfloat16()


def product_type(precision: str, width: int) -> np.dtype:
    """The dtype of matrix products under `mesh.precision`, for a model of this width."""
    if precision == "auto":
        faster = multiplies_bfloat16() and (width >= _NARROWEST_FOR_BFLOAT16 or not on_cpu())
        precision = "bfloat16" if faster else "float32"
    return jnp.dtype(precision)


def exact_products(dtype: DTypeLike) -> contextlib.AbstractContextManager[object]:
    """Trace a model inside this. By default a GPU or a TPU rounds the operands of float32 products to fewer bits."""
    return (
        contextlib.nullcontext()
        if on_cpu() or jnp.dtype(dtype) != jnp.float32
        else jax.default_matmul_precision("highest")
    )


def activation_type(dtype: DTypeLike) -> DTypeLike:
    """The activations' dtype when matrix products use `dtype`. A CPU has bfloat16 instructions only for products."""
    return jnp.float32 if on_cpu() else dtype
