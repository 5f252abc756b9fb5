"""What stands between GLHG's encoder and its decoder."""

from collections.abc import Mapping
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from glhg_jax.config import ModelConfig
from glhg_jax.data.batch import Batch
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.examples import Features
from glhg_jax.model.generator import Memory
from glhg_jax.model.ops.linear import dense


class Nodes(NamedTuple):
    """The global node, the history's T tokens and the local node. Further nodes follow, so that these never move."""

    states: Float[Array, "batch nodes width"]
    real: Bool[Array, "batch nodes"]
    last_utterance: Bool[Array, "batch history"]

    @property
    def local(self) -> int:
        """The local node's index, T + 1."""
        return self.last_utterance.shape[1] + 1

    def plus(self, state: Float[Array, "batch width"], real: Bool[Array, " batch"]) -> "Nodes":
        """With one more node, in the examples where it is `real`."""
        states = jnp.concatenate([self.states, state[:, None]], 1)
        return self._replace(states=states, real=jnp.concatenate([self.real, real[:, None]], 1))


class Reasoner(nn.Module):
    config: ModelConfig
    dtype: DTypeLike = jnp.float32
    mesh: Mesh | None = None

    @nn.nowrap
    def features(self, dialogue: Dialogue) -> Features:
        """Further inputs, from the dialogue so far. A text becomes a node, and numbers go to `Batch.features`."""
        return {}

    @nn.nowrap
    def loss_weights(self) -> Mapping[str, float]:
        """The weights of those `Memory.terms` that are losses."""
        return {}

    def __call__(self, nodes: Nodes, batch: Batch) -> Memory:
        """The updated nodes, in their order."""
        raise NotImplementedError


class ConcatReasoner(Reasoner):
    """The paper's ablation: a linear layer over each node joined with the global and the local one.

    Like the graph it starts as the identity.
    """

    @nn.compact
    def __call__(self, nodes: Nodes, batch: Batch) -> Memory:
        states = nodes.states
        joined = jnp.concatenate(jnp.broadcast_arrays(states[:, :1], states, states[:, nodes.local, None]), -1)
        mix = dense(states.shape[-1], self.dtype, kernel_init=nn.initializers.zeros, name="mix")
        return Memory(states + mix(joined), nodes.real)
