"""DialogueGCN (Ghosal et al. 2019), with the backbone's decoder in place of its classifier, as in GLHG's Table 1."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.data.batch import PAD, Batch, Capacity
from glhg_jax.model.encoder_decoder import EncoderDecoder
from glhg_jax.model.generator import Memory
from glhg_jax.model.ops.attention import MASKED
from glhg_jax.model.ops.dropout import Seeds, branch, dropout
from glhg_jax.model.ops.gru import BidirectionalGru
from glhg_jax.model.ops.linear import dense
from glhg_jax.model.ops.pooling import max_pool

_TURNS = 10  # The paper's window, so that every two turns are linked.
_FILTERS = (3, 4, 5)
_RELATIONS = 8  # Who hears, who spoke, and which of them came first.
States = Float[Array, "batch utterances width"]


def _utterance_numbers(batch: Batch) -> Int[Array, "batch length"]:
    """For the sources' tokens: 0 in the situation, then the newest turns in order, and last the intention."""
    turns = batch.turns - batch.turns.max(1, keepdims=True) + _TURNS
    situation, intention = (
        jnp.where(x != PAD, n, PAD) for x, n in ((batch.situation, 0), (batch.intention, _TURNS + 1))
    )
    return jnp.concatenate([situation, intention, jnp.where((batch.turns != PAD) & (turns > 0), turns, PAD)], 1)


class _Convolutions(nn.Module):
    """No filter reaches into the next utterance."""

    dtype: DTypeLike

    @nn.compact
    def __call__(self, words: Float[Array, "batch length width"], numbers: Int[Array, "batch length"]) -> Array:
        ahead = [
            jnp.where((jnp.roll(numbers, -step, 1) == numbers)[..., None], jnp.roll(words, -step, 1), 0)
            for step in range(max(_FILTERS))
        ]
        maps = (dense(words.shape[-1] // 2, self.dtype)(jnp.concatenate(ahead[:size], -1)) for size in _FILTERS)
        return nn.relu(jnp.concatenate(list(maps), -1)).astype(jnp.float32)


class RelationGraph(nn.Module):
    """The paper's equations 1 to 3: attention gives the edges' weights, and each relation has its own matrix."""

    @nn.compact
    def __call__(self, states: States, real: Bool[Array, "batch utterances"], seeker: Bool[Array, "..."]) -> States:
        batch, count, width = states.shape
        nodes, real, seeker = states.swapaxes(0, 1), real.T, seeker.T
        receivers, senders = np.indices((count, count)).reshape(2, -1)
        loop = (receivers == senders)[:, None]
        linked = real[receivers] & real[senders] & ~loop

        def gathered(messages: Array) -> Array:
            return jraph.segment_sum(messages, receivers, count, indices_are_sorted=True)

        scores = (nodes[receivers] * nn.Dense(width, use_bias=False, name="similarity")(nodes)[senders]).sum(-1)
        weights = jraph.segment_softmax(jnp.where(linked | loop, scores, MASKED), receivers, count)[..., None]
        relation = 4 * seeker[receivers] + 2 * seeker[senders] + (senders > receivers)[:, None]
        kinds = jax.nn.one_hot(relation, _RELATIONS) * linked[..., None]
        kinds /= gathered(kinds)[receivers].clip(1)
        by_relation = nn.Dense(_RELATIONS * width, use_bias=False, name="relations")(nodes)
        messages = (kinds[..., None] * by_relation.reshape(count, batch, _RELATIONS, width)[senders]).sum(2)
        first = nn.relu(gathered(weights * (messages + loop[..., None] * nn.Dense(width, name="own")(nodes)[senders])))
        heard = gathered(linked[..., None] * nn.Dense(width, use_bias=False, name="neighbours")(first)[senders])
        return nn.relu(heard + nn.Dense(width, name="second_own")(first)).swapaxes(0, 1)


class DialogueGcn(EncoderDecoder):
    @nn.nowrap
    def _memory_capacity(self, batch: Batch, memory: Memory, capacity: Capacity) -> None:
        return None

    @nn.compact
    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        """The situation and the intention are utterances of the seeker's."""
        shape, numbers = self.architecture, _utterance_numbers(batch)
        words = self.backbone.embed(jnp.concatenate(batch.sources(), 1).clip(0)) * shape.width**0.5
        members = numbers[:, None] == jnp.arange(_TURNS + 2)[:, None]
        words = dropout(words.astype(jnp.float32), shape.dropout, branch(seeds, 0))
        utterances, real = max_pool(_Convolutions(self.dtype, name="convolutions")(words, numbers), members)
        seeker = ~(members[..., -batch.history.shape[1] :] & (batch.speakers == 0)[:, None]).any(-1)
        utterances = dropout(
            nn.relu(nn.Dense(shape.width, name="utterance")(utterances)), shape.dropout, branch(seeds, 1)
        )
        in_order = BidirectionalGru(shape.width, self.dtype, name="sequence")(utterances, real)
        both = jnp.concatenate([in_order, RelationGraph(name="graph")(in_order, real, seeker)], -1)
        return Memory(nn.LayerNorm(name="norm")(nn.Dense(shape.width, name="out")(both)), real)
