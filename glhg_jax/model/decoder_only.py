"""GLHG on a decoder-only backbone, which reads the dialogue as its prompt. The design is ours, not the paper's.

The reasoner runs on the last layer's states, once per reply, and the reply reads its nodes just before the logits.
So no token's state depends on a graph, and all of a dialogue's replies share one pass through the backbone.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.data.batch import PAD, Batch, Capacity
from glhg_jax.data.batches import Loads, Planner, SharingPlanner
from glhg_jax.model.generator import Memory, Params, nll
from glhg_jax.model.glhg import Glhg
from glhg_jax.model.ops.attention import MASKED, Heads, attention, split_heads
from glhg_jax.model.ops.dropout import Seeds
from glhg_jax.model.ops.linear import dense
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.ops.prefix_tree import PrefixTree
from glhg_jax.model.stepper import Position, Stepper
from glhg_jax.model.transformer.decoder_only import Pass, Prompts, PromptStepper, one_pass
from glhg_jax.model.transformer.layers import Hidden
from glhg_jax.model.transformer.network import Transformer
from glhg_jax.model.transformer.recall import Recall, blank, continued
from glhg_jax.model.transformer.stepper import DecoderWeights


class NodeReader(nn.Module):
    """Cross-attention from a reply's states to its nodes, through a gate that starts at zero."""

    width: int
    node_width: int
    heads: int
    dtype: DTypeLike

    def setup(self) -> None:
        self.query, self.key_value = dense(self.node_width, self.dtype), dense(2 * self.node_width, self.dtype)
        self.out = dense(self.width, self.dtype)
        self.gate = self.param("gate", nn.initializers.zeros, (self.width,))

    def keys_and_values(self, memory: Memory) -> list[Heads]:
        return split_heads(self.key_value(memory.nodes), self.heads, 2)

    def __call__(
        self, states: Hidden, packing: Packing, nodes: list[Heads], real: Bool[Array, "batch nodes"]
    ) -> Hidden:
        (query,), (key, value) = split_heads(packing.unpack(self.query(states)), self.heads), nodes
        return self.gate * self.out(packing.pack(attention(query, key, value, real[:, None])))


def _followed_by(first: Any, second: Any) -> Any:
    """Each row's real tokens of `first`, and straight after them its row of `second`. Takes NumPy or JAX arrays."""
    xp = first.__array_namespace__()
    both, lengths = xp.concat([first, second], axis=1), (first != PAD).sum(1, keepdims=True, dtype=xp.int32)
    columns = xp.arange(both.shape[1], dtype=xp.int32)
    source = xp.where(columns < lengths, columns, columns - lengths + first.shape[1])
    return xp.where(source < len(columns), xp.take_along_axis(both, source.clip(max=len(columns) - 1), axis=1), PAD)


class DecoderOnlyGlhg(Glhg):
    def setup(self) -> None:
        super().setup()
        if self._has_graph:
            self.node_in, self.node_norm = dense(self.node_width, self.dtype), nn.LayerNorm()
            self.node_reader = NodeReader(self.architecture.width, self.node_width, self.config.graph_heads, self.dtype)

    @property
    def _has_graph(self) -> bool:
        return self.config.reasoner != "none"

    @property
    def node_width(self) -> int:
        return self.config.graph_width

    @nn.nowrap
    def _sequences(self, batch: Batch) -> list[Any]:
        """What the backbone reads: the prompt with the reply's inputs after it, and each text that becomes a node."""
        xp, (situation, intention, _, *texts) = batch.target.__array_namespace__(), batch.sources()
        prefix = xp.full_like(batch.target[:, :1], self.architecture.prefix[0])
        inputs = xp.where(batch.target != PAD, xp.concat([prefix, batch.target[:, :-1]], axis=1), PAD)
        return [_followed_by(batch.history, inputs), *([situation, intention, *texts] if self._has_graph else [])]

    @nn.nowrap
    def token_loads(self, examples: Batch) -> Loads:
        return self.planner(examples).loads

    @nn.nowrap
    def planner(self, examples: Batch) -> Planner:
        sequences = self._sequences(examples)
        loads = np.stack([sum((x != PAD).sum(1) for x in sequences), (examples.target != PAD).sum(1)], 1)
        return SharingPlanner(loads, sequences)

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        """The pass covers the targets too, which the graph and the stepper never read."""
        tree = PrefixTree.of(self._sequences(batch), capacity, self.mesh)
        done = one_pass(self.backbone, tree, None if seeds is None else seeds.reshape(len(tree.used), -1)[:, 0])
        return self.memory_of(batch, tree, done)

    @nn.nowrap
    def blank_recall(self, batch: Batch) -> Recall:
        return blank(self.architecture, sum(x.shape[1] for x in self._sequences(batch)), self.dtype)

    @nn.nowrap
    def encode_recalling(
        self, params: Params, prepared: DecoderWeights, batch: Batch, recall: Recall
    ) -> tuple[Memory, Recall]:
        tree, backbone = (
            PrefixTree.of(self._sequences(batch), None, None),
            Transformer(self.architecture, self.dtype, parent=None),
        )
        recall = continued(backbone, params["backbone"], prepared, tree, recall)
        memory: Any = self.apply({"params": params}, batch, tree, recall.done, method="memory_of")
        return memory, recall

    def memory_of(self, batch: Batch, tree: PrefixTree, done: Pass) -> Memory:
        self._require_nodes_for_texts(batch)
        sequences = self._sequences(batch)
        if not self._has_graph:
            nothing = jnp.zeros((len(batch.row), 0, 0))
            return Memory(nothing, nothing.any(-1), {"graph_change": nothing.sum((1, 2))}, kept=(tree, done))
        states, rows = self.node_norm(self.node_in(done.states)), jnp.arange(len(batch.row))[:, None]
        situation, intention, *texts = (
            tree.read(states, start + jnp.zeros_like(source) + jnp.arange(source.shape[1]))
            for start, source in zip(np.cumsum([x.shape[1] for x in sequences]), sequences[1:], strict=False)
        )
        columns, newest = self._newest(batch)
        memory = self._reason(newest, [situation, intention, tree.read(states, columns), *texts])
        if memory.attention is not None:
            spread = jnp.zeros((*batch.history.shape, 2)).at[rows, columns].set(memory.attention.mT).mT
            memory = memory._replace(attention=spread)
        return memory._replace(kept=(tree, done))

    @nn.nowrap
    def _newest(self, batch: Batch) -> tuple[Int[Array, "batch tokens"], Batch]:
        """The columns of the turns' newest T tokens, and the batch with those alone as its history."""
        spoken = batch.turns != PAD
        kept = spoken & (spoken.cumsum(1) > spoken.sum(1, keepdims=True) - self.config.graph_tokens)
        columns = jnp.argsort(~kept, stable=True)[:, : self.config.graph_tokens]
        real = jnp.take_along_axis(kept, columns, 1)
        history, turns, speakers = (
            jnp.where(real, jnp.take_along_axis(x, columns, 1), PAD)
            for x in (batch.history, batch.turns, batch.speakers)
        )
        last = jnp.take_along_axis(batch.last_utterance, columns, 1) & real
        return columns, batch._replace(history=history, turns=turns, speakers=speakers, last_utterance=last)

    def node_keys_and_values(self, memory: Memory) -> list[Heads]:
        return self.node_reader.keys_and_values(memory) if self._has_graph else []

    def reply_logits(
        self, states: Hidden, first: Array, packing: Packing, nodes: list[Heads], real: Array, vocabulary: Any = None
    ) -> Array:
        """Where `first` is true a strategy is due, if the model has any. Strategies and words have a softmax each."""
        shape = self.architecture
        if self._has_graph:
            states += shape.adapter_scale * self.node_reader(states, packing, nodes, real)
        logits = self.backbone.logits(states, vocabulary)
        if not shape.new_tokens:
            return logits
        is_strategy = jnp.arange(shape.vocab_size) >= shape.vocab_size - shape.new_tokens
        return jnp.where(is_strategy == first[..., None], logits, MASKED)

    def token_nll(self, batch: Batch, memory: Memory, capacity: Capacity, seeds: Seeds) -> Float[Array, "batch length"]:
        (tree, done), steps = memory.kept, jnp.zeros_like(batch.target) + jnp.arange(batch.target.shape[1])
        packing = Packing.of(batch.target != PAD, capacity.decoder, self.mesh)
        states = packing.pack(tree.read(done.states, (batch.history != PAD).sum(1, keepdims=True) + steps))
        nodes = self.node_keys_and_values(memory)
        logits = self.reply_logits(states, packing.pack(steps == 0), packing, nodes, memory.real)
        return packing.unpack(nll(logits, packing.pack(batch.target)))

    @nn.nowrap
    def stepper(
        self, params: Params, prepared: DecoderWeights, batch: Batch, memory: Memory, capacity: Capacity
    ) -> Stepper:
        (tree, done), lengths, variables = memory.kept, (batch.history != PAD).sum(1), {"params": params}
        nodes = jax.lax.optimization_barrier(self.apply(variables, memory, method="node_keys_and_values"))
        in_prompt = tree.column[:, None] < lengths.reshape(len(tree.used), -1, 1)

        def logits(states: Hidden, vocabulary: Array, position: Position, live: Packing) -> Any:
            return self.apply(
                variables, states, position == 0, live, nodes, memory.real, vocabulary, method="reply_logits"
            )

        backbone = Transformer(self.architecture, self.dtype, parent=None)
        prompts = Prompts(tree.holds() & in_prompt, lengths)
        return PromptStepper(backbone, params["backbone"], prepared, done, prompts, logits)
