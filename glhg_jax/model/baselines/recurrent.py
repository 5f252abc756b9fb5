"""The re-ranking paper's two generators: EncDec, with attention, and HRED (Serban et al. 2016)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from glhg_jax.data.batch import PAD, Batch, Capacity
from glhg_jax.model.generator import Generator, Memory, Params, nll
from glhg_jax.model.ops.attention import attention
from glhg_jax.model.ops.dropout import Seeds, branch, dropout
from glhg_jax.model.ops.gru import BidirectionalGru, Gru
from glhg_jax.model.ops.linear import dense, initial_weights, product
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.stepper import Position, Stepper, Tokens

States = Float[Array, "batch length hidden"]


class _Recurrent(Generator):
    """The decoder: a GRU that starts from `Memory.kept`, and attends to the nodes (Luong et al. 2015)."""

    def setup(self) -> None:
        shape = self.architecture
        self.embedding = self.param("embedding", initial_weights, (shape.vocab_size, shape.width))
        self.logits_bias = self.param("logits_bias", nn.initializers.zeros, (shape.vocab_size,))
        self.bridge, self.decoder = nn.Dense(self._hidden), Gru(self._hidden, self.dtype)
        self.query, self.out, self.norm = (
            dense(self._hidden, self.dtype),
            dense(shape.width, self.dtype),
            nn.LayerNorm(),
        )

    @property
    def _hidden(self) -> int:
        return 2 * self.architecture.width

    def _words(self, tokens: Int[Array, "batch length"], seeds: Seeds) -> Array:
        return dropout(self.embedding[tokens.clip(0)] * self.architecture.width**0.5, self.architecture.dropout, seeds)

    def _logits(self, memory: Memory, states: States, packing: Packing, seeds: Seeds = None) -> Array:
        nodes = memory.nodes[:, None]
        read = attention(self.query(states)[:, None], nodes, nodes, memory.real[:, None])
        both = dropout(jnp.concatenate([states, read], -1), self.architecture.dropout, seeds)
        last = self.norm(jnp.tanh(self.out(packing.pack(both))))
        return product(last, self.embedding, self.dtype, transpose=True, wide=True) + self.logits_bias

    def start(self, memory: Memory) -> Float[Array, "batch hidden"]:
        return jnp.tanh(self.bridge(memory.kept))

    def step(self, memory: Memory, state: States, tokens: Tokens, live: Packing) -> tuple[Array, States]:
        state = self.decoder.step(state, self._words(tokens, None))
        return self._logits(memory, state, live), state

    def token_nll(self, batch: Batch, memory: Memory, capacity: Capacity, seeds: Seeds) -> Float[Array, "batch length"]:
        inputs, labels = self.teacher_forcing(batch)
        packing = Packing.of((labels != PAD) & (batch.target[:, :1] != PAD), capacity.decoder, self.mesh)
        states = self.decoder(self._words(inputs, branch(seeds, 0)), inputs != PAD, self.start(memory))
        return packing.unpack(nll(self._logits(memory, states, packing, branch(seeds, 1)), packing.pack(labels)))

    @nn.nowrap
    def stepper(self, params: Params, prepared: None, batch: Batch, memory: Memory, capacity: Capacity) -> Stepper:
        return _GruStepper(self.bind({"params": params}), memory)


class _GruStepper(Stepper):
    def __init__(self, model: _Recurrent, memory: Memory) -> None:
        self._model, self._memory = model, memory

    def start(self, hypotheses: int, steps: int, *, forks: bool) -> States:
        return jnp.repeat(self._model.start(self._memory)[:, None], hypotheses, 1)

    def step(self, state: States, tokens: Tokens, position: Position) -> tuple[Array, States]:
        return self.step_live(state, tokens, position, Packing(tokens.shape, None, None))

    def step_live(self, state: States, tokens: Tokens, position: Position, live: Packing) -> tuple[Array, States]:
        return self._model.step(self._memory, state, tokens, live)


class EncDec(_Recurrent):
    def setup(self) -> None:
        super().setup()
        self.encoder = BidirectionalGru(self._hidden, self.dtype)

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        joined, half = jnp.concatenate(batch.sources(), 1), self._hidden // 2
        states = self.encoder(self._words(joined, seeds), joined != PAD)
        return Memory(states, joined != PAD, kept=jnp.hstack([states[:, -1, :half], states[:, 0, half:]]))


class Hred(_Recurrent):
    def setup(self) -> None:
        super().setup()
        self.utterance, self.context = Gru(self.architecture.width, self.dtype), Gru(self._hidden, self.dtype)

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        """The situation is the first turn, and the intention the last. The one node is the state after that."""
        history = jnp.where(batch.turns != PAD, batch.history, PAD)
        tokens = jnp.concatenate([batch.situation, history, batch.intention], 1)
        turns = [jnp.full_like(batch.situation, PAD - 1), batch.turns, jnp.full_like(batch.intention, PAD - 2)]
        numbers = jnp.pad(
            jnp.where(tokens != PAD, jnp.concatenate(turns, 1), PAD), ((0, 0), (1, 1)), constant_values=PAD
        )
        starts, ends = ((tokens != PAD) & (numbers[:, 1:-1] != other) for other in (numbers[:, :-2], numbers[:, 2:]))
        state = self.context(self.utterance(self._words(tokens, seeds), tokens != PAD, None, starts), ends)[:, -1]
        return Memory(state[:, None], jnp.ones((len(state), 1), bool), kept=state)
