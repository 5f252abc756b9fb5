"""The encoder with our trained part: low-rank changes to its layers, and a linear head on their mean state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from glhg_jax.data.batch import PAD
from glhg_jax.devices.precision import multiplies_bfloat16
from glhg_jax.guard.encoder import Encoder, Rows, Weights, in_batches, token_states
from glhg_jax.guard.passages import Passage
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.ops.dropout import Seeds

ADAPTED = ("self_qkv", "self_out", "ffn_in", "ffn_out")
_BATCH_ROWS = (8, 3, 2, 1)
# By names such as "0.ffn_in.down", "0.ffn_in.up", "head" and "head_bias".
Trained = dict[str, Any]


def product_dtype() -> np.dtype:
    """bfloat16 wherever the hardware has it."""
    return jnp.dtype(jnp.bfloat16 if multiplies_bfloat16() else jnp.float32)


def adapted(weights: Weights, trained: Trained, *, merged: bool) -> Weights:
    """The encoder's weights with our changes, and our head. Training is faster with the changes kept apart."""

    def changed(module: Weights, name: str) -> Weights:
        down, up = trained[f"{name}.down"], trained[f"{name}.up"]
        return module | (
            {"kernel": module["kernel"] + down @ up} if merged else {"adapter_down": down, "adapter_up": up}
        )

    layers = [
        layer | {name: changed(layer[name], f"{index}.{name}") for name in ADAPTED}
        for index, layer in enumerate(weights["layers"])
    ]
    return weights | {"layers": layers, "head": trained["head"], "head_bias": trained["head_bias"]}


def token_logits(
    shape: Architecture, weights: Weights, rows: Rows, dtype: DTypeLike = jnp.float32, seed: Seeds = None
) -> Float[Array, "rows length classes"]:
    """The head is linear, so a passage's logits are the mean of its tokens'."""
    return token_states(shape, weights, rows, dtype, seed) @ weights["head"] + weights["head_bias"]


_compiled = jax.jit(token_logits, static_argnums=(0, 3))


@dataclass(frozen=True)
class Classifier:
    encoder: Encoder
    weights: Weights

    @classmethod
    def of(cls, encoder: Encoder, trained: Trained) -> "Classifier":
        weights = adapted(encoder.weights, jax.device_get(trained), merged=True)
        for layer in weights["layers"]:
            for name in ADAPTED:
                layer[name]["kernel"] = layer[name]["kernel"].astype(product_dtype())
        return cls(encoder, jax.device_put(weights, jax.local_devices()[0]))

    def __call__(self, passages: Sequence[Passage]) -> Float[np.ndarray, "passages classes"]:
        """Each class's probability."""
        totals = np.zeros((len(passages), len(self.weights["head_bias"])))
        if not passages:
            return totals
        rows = self.encoder.pack(passages)
        logits = np.concatenate([self._logits(batch) for batch in in_batches(rows, _BATCH_ROWS)])
        owners = rows.passage[rows.passage != PAD]
        np.add.at(totals, owners, logits[rows.passage != PAD])
        return scipy.special.softmax(totals / np.bincount(owners)[:, None], -1)

    def _logits(self, rows: Rows) -> np.ndarray:
        return np.asarray(_compiled(self.encoder.architecture, self.weights, rows, product_dtype()))

    def warm_up(self) -> None:
        for size in _BATCH_ROWS:
            self._logits(Rows(*np.zeros((3, size, len(self.weights["positions"])), np.int32)))
