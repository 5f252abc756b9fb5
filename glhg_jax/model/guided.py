"""GLHG with three changes of ours, which make its decoder use the situation and the intention."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from glhg_jax.base.errors import require
from glhg_jax.data.batch import PAD, Batch
from glhg_jax.model.generator import Memory
from glhg_jax.model.glhg import Glhg
from glhg_jax.model.ops.dropout import Seeds, branch
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.transformer.layers import Hidden
from glhg_jax.model.transformer.network import BeforeLayers
from glhg_jax.model.transformer.stepper import CrossAttentionStepper

_SHORTEST_CUT, _CUTS = 8, 100  # In tokens.


def _cut(batch: Batch, seeds: Array) -> Batch:
    """Keeps the start token and a random number of the newest, so that often only the situation holds the topic."""
    kept = _SHORTEST_CUT + ((seeds >> 8) % _CUTS).astype(jnp.int32)
    columns, lengths = jnp.arange(batch.history.shape[1]), (batch.history != PAD).sum(1)
    dropped = (columns > 0) & (columns < (lengths - kept)[:, None])
    return batch._replace(
        history=jnp.where(dropped, PAD, batch.history), last_utterance=batch.last_utterance & ~dropped
    )


class _GuidedStepper(CrossAttentionStepper):
    def _through(self, layers: Sequence[Callable[[Hidden], Hidden]], x: Hidden, live: Packing) -> Hidden:
        return super()._through(layers, x + live.spread(self._memory.kept), live)


class GuidedGlhg(Glhg):
    """`Memory.kept` is a projection of the two pooled nodes, which is added to the decoder's every input."""

    def setup(self) -> None:
        super().setup()
        require(self.config.reasoner != "none", "model.generator=guided needs nodes, which model.reasoner=none lacks")
        self.guide = nn.Dense(self.architecture.width, kernel_init=nn.initializers.zeros)

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        salted = branch(seeds, 77)
        return super().encode(batch if salted is None else _cut(batch, salted), capacity, seeds)

    def _reason(self, batch: Batch, encoded: Sequence[Float[Array, "batch length width"]]) -> Memory:
        """The decoder also reads the tokens that were pooled."""
        memory = super()._reason(batch, encoded)
        pooled = memory.nodes[:, 0], memory.nodes[:, batch.history.shape[1] + 1]
        return memory._replace(
            nodes=jnp.concatenate([memory.nodes, *encoded[:2]], 1),
            real=jnp.concatenate([memory.real, batch.situation != PAD, batch.intention != PAD], 1),
            kept=self.guide(jnp.concatenate(pooled, -1)),
        )

    @nn.nowrap
    def _before_layers(self, memory: Memory, packing: Packing) -> BeforeLayers:
        return lambda x, *_: x + packing.spread(memory.kept)

    @nn.nowrap
    def _stepper_type(self) -> type[CrossAttentionStepper]:
        return _GuidedStepper
