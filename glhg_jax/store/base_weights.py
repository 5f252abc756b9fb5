"""The pretrained weights under an adapter, which runs and exports name and do not hold."""

import hashlib
from typing import NamedTuple

import numpy as np

from glhg_jax.base.errors import require
from glhg_jax.base.hub import Repository
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.generator import Weights
from glhg_jax.pretrained.families import pretrained_weights


def is_frozen(path: str, architecture: Architecture) -> bool:
    return bool(architecture.adapter_rank) and path.startswith("backbone/") and "/adapter_" not in path


def _fingerprint(weights: Weights) -> str:
    """A sample of every layer, which tells a backbone from its own fine-tuned versions too."""
    sample = np.ascontiguousarray(weights["backbone/decoder/layers/self_out/kernel"]()[:, ::16], np.float32)
    return hashlib.sha256(sample.tobytes()).hexdigest()[:16]


class Base(NamedTuple):
    """`revision` is the hub's commit, and is empty for a folder."""

    name: str
    revision: str
    fingerprint: str

    @classmethod
    def of(cls, name: str, weights: Weights) -> "Base":
        repository = Repository(name)
        return cls(name.partition("@")[0] if repository.on_hub else name, repository.commit(), _fingerprint(weights))

    def weights(self, architecture: Architecture) -> Weights:
        name = f"{self.name}@{self.revision}" if self.revision else self.name
        weights = pretrained_weights(Repository(name), architecture)
        require(
            _fingerprint(weights) == self.fingerprint,
            f"{self.name} is not the backbone that the adapter was trained on; name that with --config.model.backbone",
        )
        return weights
