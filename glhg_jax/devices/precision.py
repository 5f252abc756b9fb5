"""The dtypes that the model computes in, on the hardware at hand."""

import contextlib
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

# A narrower model gains little on a CPU, and keeps the exactness of float32.
_NARROWEST_TO_ROUND = 512


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@cache
def _cpu_has(feature: bytes) -> bool:
    """On Linux only."""
    features = Path("/proc/cpuinfo")
    return features.exists() and feature in features.read_bytes()


def cpu_multiplies_bfloat16() -> bool:
    """Other CPUs emulate bfloat16, which is slower than float32."""
    return _cpu_has(b"avx512_bf16")


def multiplies_bfloat16() -> bool:
    return not on_cpu() or cpu_multiplies_bfloat16()


def product_type(precision: str, width: int) -> np.dtype:
    """The dtype of matrix products under `mesh.precision`, for a model of this width."""
    if precision in ("auto", "int8"):
        faster = multiplies_bfloat16() and (width >= _NARROWEST_TO_ROUND or not on_cpu())
        precision = "bfloat16" if faster else "float32"
    return jnp.dtype(precision)


def decodes_in_int8(precision: str, width: int) -> bool:
    """Whether decoding rounds the weights to eight bits."""
    faster = on_cpu() and jax.device_count() == 1 and _cpu_has(b"avx2") and width >= _NARROWEST_TO_ROUND
    return precision == "int8" or (precision == "auto" and faster)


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
