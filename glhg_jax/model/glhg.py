"""GLHG: multi-source encoder, graph reasoner and global-guide decoder. Config switches give ablations and baselines."""

from collections.abc import Mapping, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.base.errors import require
from glhg_jax.config import REASONERS
from glhg_jax.data.batch import PAD, PADDED, Batch, Capacity
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.examples import Features
from glhg_jax.model.encoder_decoder import EncoderDecoder
from glhg_jax.model.generator import Memory, Scores, nll
from glhg_jax.model.graph import GraphReasoner
from glhg_jax.model.ops.dropout import Seeds
from glhg_jax.model.ops.packing import by_rows
from glhg_jax.model.ops.pooling import max_pool
from glhg_jax.model.reasoner import ConcatReasoner, Nodes, Reasoner

# The plain backbone has no reasoner to call. The base class stands in, for its empty features and weights.
_REASONERS = {"graph": GraphReasoner, "concat": ConcatReasoner, "none": Reasoner}


def _max_pool(states: Float[Array, "batch length width"], tokens: Int[Array, "batch length"]) -> tuple[Array, Array]:
    """Equations 2 and 3: one node, which is zero and not real where the source is empty."""
    return max_pool(states, (tokens != PAD)[:, None])


def _relative_change(nodes: Nodes, updated: Float[Array, "batch nodes width"]) -> Float[Array, " batch"]:
    """The size of the reasoner's update over that of the nodes."""
    before, after = nodes.states, updated[:, : nodes.states.shape[1]]
    moved, size = (jnp.where(nodes.real, jnp.square(x).sum(-1), 0).sum(1) for x in (after - before, before))
    return jax.lax.stop_gradient(jnp.sqrt(moved / (size + 1e-9)))


class Glhg(EncoderDecoder):
    def setup(self) -> None:
        super().setup()
        self.reasoner = self._reasoner_type(self.config, self.dtype, self.mesh)
        if self.has_problem_head:
            self.problem_hidden, self.problem_out = nn.Dense(self.node_width), nn.Dense(self.problem_types)

    @property
    def node_width(self) -> int:
        return self.architecture.width

    @property
    def _reasoner_type(self) -> type[Reasoner]:
        return _REASONERS.get(self.config.reasoner) or REASONERS.added[self.config.reasoner].value

    @property
    def has_problem_head(self) -> bool:
        config = self.config
        return config.reasoner != "none" and config.use_situation and config.problem_weight * self.problem_types > 0

    @nn.nowrap
    def features(self, dialogue: Dialogue) -> Features:
        return self._reasoner_type(self.config, parent=None).features(dialogue)

    @nn.nowrap
    def loss_weights(self) -> Mapping[str, float]:
        """Equation 13."""
        added = self._reasoner_type(self.config, parent=None).loss_weights()
        return {**super().loss_weights(), "problem_nll": self.config.problem_weight, **added}

    @nn.nowrap
    def counted(self, batch: Batch) -> Mapping[str, Bool[Array, "..."]]:
        """A problem type counts where it is known, and has a global node to be predicted from."""
        labelled = (batch.problem_type != PAD) & (batch.situation != PAD).any(-1) & self.has_problem_head
        return {**super().counted(batch), "problem_nll": labelled}

    @nn.nowrap
    def _nodes(self, batch: Batch, encoded: Sequence[Float[Array, "batch length width"]]) -> Nodes:
        """Equations 2 and 3, from the states of each source. A further text is pooled as the situation is."""
        sources, (situation, intention, history, *texts) = batch.sources(), encoded
        parts = [
            _max_pool(situation, batch.situation),
            (history, batch.history != PAD),
            _max_pool(intention, batch.intention),
            *map(_max_pool, texts, sources[3:], strict=True),
        ]
        states, real = (jnp.concatenate(column, 1) for column in zip(*parts, strict=True))
        return Nodes(by_rows(states, self.mesh), real, batch.last_utterance)

    @nn.nowrap
    def _require_nodes_for_texts(self, batch: Batch) -> None:
        has_nodes = self.config.reasoner != "none"
        require(has_nodes or not batch.texts, "further texts become nodes, which model.reasoner=none does not have")

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        self._require_nodes_for_texts(batch)
        if self.config.reasoner == "none":
            joined, no_change = jnp.concatenate(batch.sources(), 1), {"graph_change": jnp.zeros(len(batch.row))}
            return Memory(self.backbone.encode([joined], capacity, seeds)[0], joined != PAD, no_change)
        sources = batch.sources()  # Equation 1.
        encoded = iter(self.backbone.encode([source for source in sources if source.shape[1]], capacity, seeds))
        nothing = jnp.zeros((len(batch.history), 0, self.architecture.width))
        return self._reason(batch, [next(encoded) if source.shape[1] else nothing for source in sources])

    def _reason(self, batch: Batch, encoded: Sequence[Float[Array, "batch length width"]]) -> Memory:
        nodes = self._nodes(batch, encoded)
        memory = self.reasoner(nodes, batch)
        require(
            memory.nodes.shape[:2] == memory.real.shape and memory.real.shape[1] >= nodes.real.shape[1],
            "a reasoner must return every node that it was given, with one entry of `real` per node",
        )
        terms = memory.terms | {"graph_change": _relative_change(nodes, memory.nodes)}
        return memory._replace(nodes=by_rows(memory.nodes, self.mesh), terms=terms)

    def _problem_logits(self, memory: Memory) -> Float[Array, "batch types"]:
        """Equation 10."""
        return self.problem_out(jnp.tanh(self.problem_hidden(memory.nodes[:, 0])))

    def problem_type(self, memory: Memory) -> Int[Array, " batch"]:
        """PAD where there is no global node or no head."""
        if not self.has_problem_head:
            return super().problem_type(memory)
        return jnp.where(memory.real[:, 0], self._problem_logits(memory).argmax(-1), PAD)

    @nn.nowrap
    def _memory_capacity(self, batch: Batch, memory: Memory, capacity: Capacity) -> int | None:
        """Pooling leaves fewer nodes than the encoder had tokens. Those that a reasoner adds need room of their own."""
        if capacity.encoder is None or self.config.reasoner == "none":
            return capacity.encoder
        added = memory.real.shape[1] - (batch.history.shape[1] + 2 + len(batch.texts))
        return capacity.encoder + added * len(batch.row) // (self.mesh.size if self.mesh else 1)

    def score(self, batch: Batch, memory: Memory, capacity: Capacity = PADDED, seeds: Seeds = None) -> Scores:
        """Adds equation 12."""
        scores = super().score(batch, memory, capacity, seeds)
        problem_nll = nll(self._problem_logits(memory), batch.problem_type) if self.has_problem_head else 0.0
        labelled = self.counted(batch)["problem_nll"]
        return scores._replace(terms=scores.terms | {"problem_nll": jnp.where(labelled, problem_nll, 0)})
