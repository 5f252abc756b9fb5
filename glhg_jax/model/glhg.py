"""GLHG: multi-source encoder, graph reasoner and global-guide decoder. Config switches give ablations and baselines."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.config import ModelConfig
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.batch import PAD, PADDED, Batch, Capacity
from glhg_jax.model.graph import Attention, ConcatReasoner, GraphReasoner
from glhg_jax.model.layers import MASKED
from glhg_jax.model.noise import Seeds, branch
from glhg_jax.model.packing import Packing, by_rows
from glhg_jax.model.transformer import Transformer

Params = dict[str, Any]


class Memory(NamedTuple):
    """What the decoder attends to. `change` is the size of the reasoner's update relative to the nodes' own."""

    nodes: Float[Array, "batch nodes width"]
    real: Bool[Array, "batch nodes"]
    change: Float[Array, " batch"]
    attention: Attention | None = None


class Scores(NamedTuple):
    """Negative log-likelihoods (equations 11 and 12), zero where there is nothing to predict."""

    token_nll: Float[Array, "batch target"]
    problem_nll: Float[Array, " batch"]
    problem_type: Int[Array, " batch"]
    graph_change: Float[Array, " batch"]


def _max_pool(states: Float[Array, "batch length width"], tokens: Int[Array, "batch length"]) -> tuple[Array, Array]:
    """Equations 2 and 3: one node, which is zero and not real where the source is empty."""
    real = tokens != PAD
    present = real.any(1, keepdims=True)
    if not tokens.shape[1]:
        return states.sum(1, keepdims=True), present
    # Not max(): its gradient finds the winner by equality, and loses it if the compiler rounds a recomputed copy apart.
    winner = jnp.where(real[..., None], states, MASKED).argmax(1, keepdims=True)
    chosen = (jnp.arange(tokens.shape[1])[:, None] == winner) & present[..., None]
    return jnp.where(chosen, states, 0).sum(1, keepdims=True), present


class Glhg(nn.Module):
    architecture: Architecture
    config: ModelConfig
    problem_types: int
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    mesh: Mesh | None = None

    def setup(self) -> None:
        config = self.config
        self.backbone = Transformer(self.architecture, self.dtype, self.remat, self.mesh)
        if config.reasoner == "graph":
            graph = (config.graph_layers, config.graph_heads, config.graph_window, config.graph_residual)
            self.reasoner: nn.Module = GraphReasoner(*graph, self.dtype, self.mesh)
        elif config.reasoner == "concat":
            self.reasoner = ConcatReasoner(self.dtype)
        if self.has_problem_head:
            self.problem_hidden, self.problem_out = nn.Dense(self.architecture.width), nn.Dense(self.problem_types)

    @property
    def has_problem_head(self) -> bool:
        config = self.config
        return config.reasoner != "none" and config.use_situation and config.problem_weight * self.problem_types > 0

    @nn.nowrap
    def labelled(self, batch: Batch) -> Bool[Array, "..."]:
        """The examples whose problem type is known and has a global node to be predicted from."""
        return (batch.problem_type != PAD) & (batch.situation != PAD).any(-1) & self.has_problem_head

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        sources = [batch.situation, batch.intention, batch.history]
        if self.config.reasoner == "none":
            joined = jnp.concatenate(sources, 1)
            return Memory(self.backbone.encode([joined], capacity, seeds)[0], joined != PAD, jnp.zeros(len(joined)))
        encoded = iter(self.backbone.encode([source for source in sources if source.shape[1]], capacity, seeds))
        nothing = jnp.zeros((len(batch.history), 0, self.architecture.width))
        situation, intention, history = (next(encoded) if source.shape[1] else nothing for source in sources)
        cause, has_cause = _max_pool(situation, batch.situation)
        aim, has_aim = _max_pool(intention, batch.intention)
        nodes = by_rows(jnp.concatenate([cause, history, aim], 1), self.mesh)
        real = jnp.concatenate([has_cause, batch.history != PAD, has_aim], 1)
        updated, attention = self.reasoner(nodes, real, batch.last_utterance)
        moved, size = (jnp.where(real, jnp.square(x).sum(-1), 0).sum(1) for x in (updated - nodes, nodes))
        return Memory(
            by_rows(updated, self.mesh), real, jax.lax.stop_gradient(jnp.sqrt(moved / (size + 1e-9))), attention
        )

    def classify(self, memory: Memory) -> tuple[Float[Array, "batch types"], Int[Array, " batch"]]:
        """Equation 10's logits, and the likeliest problem type: PAD where there is no global node or no head."""
        if not self.has_problem_head:
            return jnp.zeros((len(memory.nodes), 1)), jnp.full(len(memory.nodes), PAD)
        logits = self.problem_out(jnp.tanh(self.problem_hidden(memory.nodes[:, 0])))
        return logits, jnp.where(memory.real[:, 0], logits.argmax(-1), PAD)

    def __call__(self, batch: Batch, capacity: Capacity = PADDED, seeds: Seeds = None) -> Scores:
        """`seeds`, one for each example, switches dropout on."""
        return self.score(batch, self.encode(batch, capacity.encoder, branch(seeds, 0)), capacity, branch(seeds, 1))

    def score(self, batch: Batch, memory: Memory, capacity: Capacity, seeds: Seeds = None) -> Scores:
        prefix = jnp.tile(jnp.array(self.architecture.prefix), (len(batch.target), 1))
        sequence, forced = jnp.concatenate([prefix, batch.target], 1), prefix.shape[1] - 1
        inputs, labels = sequence[:, :-1], sequence[:, 1:]
        packing = Packing.of((labels != PAD) & (batch.target[:, :1] != PAD), capacity.decoder, self.mesh)
        # Equation 9. There are never more nodes than the encoder had tokens.
        logits = self.backbone.decode(inputs, memory.nodes, memory.real, packing, capacity.encoder, seeds)
        token_nll = packing.unpack(_nll(logits, packing.pack(labels)))[:, forced:]
        problem_logits, problem_type = self.classify(memory)
        problem_nll = _nll(problem_logits, batch.problem_type) if self.has_problem_head else 0.0
        return Scores(
            token_nll=jnp.where(batch.target != PAD, token_nll, 0),
            problem_nll=jnp.where(self.labelled(batch), problem_nll, 0),
            problem_type=problem_type,
            graph_change=memory.change,
        )


def _nll(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels.clip(0))


def initial_params(model: Glhg, key: Array) -> Params:
    """Random parameters. No shape depends on the inputs' lengths, so the smallest batch serves."""
    tokens, label = jnp.zeros((1, 1), jnp.int32), jnp.zeros(1, jnp.int32)
    return model.clone(mesh=None).init(key, Batch(tokens, tokens == 0, tokens, tokens, tokens, label, label))["params"]
