"""What training, scoring and decoding know of a model. docs/extending.md shows how to write one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.config import ModelConfig
from glhg_jax.data.batch import PAD, PADDED, Batch, Capacity
from glhg_jax.data.batches import Loads, Planner
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.examples import Features, smallest_batch
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.ops.dropout import Seeds, branch
from glhg_jax.model.stepper import Stepper, UncachedStepper

Params = dict[str, Any]
# A reader for each parameter, by its path, as in "backbone/embedding".
Weights = dict[str, Callable[[], Any]]
# Each example's share of a loss or of a logged measure, by name.
Terms = dict[str, Float[Array, " batch"]]


class Memory(NamedTuple):
    """What the decoder reads. `attention` is the global and the local node's, to each token of the history.

    `kept` is anything else that `encode` hands on to the model's own `token_nll` and `stepper`.
    """

    nodes: Float[Array, "batch nodes width"]
    real: Bool[Array, "batch nodes"]
    terms: Terms = {}  # noqa: RUF012
    attention: Float[Array, "batch 2 history"] | None = None
    kept: Any = None


class Scores(NamedTuple):
    """`token_nll` is the targets' negative log-likelihood (equation 11), and zero on padding."""

    token_nll: Float[Array, "batch target"]
    problem_type: Int[Array, " batch"]
    terms: Terms


def nll(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels.clip(0))


class Generator(nn.Module):
    """A subclass needs `encode` and `logits`. The rest have defaults, which are right but not always fast."""

    architecture: Architecture
    config: ModelConfig
    problem_types: int
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    mesh: Mesh | None = None
    int8: bool = False

    @nn.nowrap
    def features(self, dialogue: Dialogue) -> Features:
        """Further inputs, from the dialogue so far. Texts go to `Batch.texts`, and numbers to `Batch.features`."""
        return {}

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        """`capacity` is the most real input tokens per device. `seeds`, one per example, switches dropout on."""
        raise NotImplementedError

    def logits(self, memory: Memory, tokens: Int[Array, "batch length"], seeds: Seeds = None) -> Array:
        """The next token's logits after each of `tokens`, which must not depend on the later ones."""
        raise NotImplementedError

    def problem_type(self, memory: Memory) -> Int[Array, " batch"]:
        return jnp.full(len(memory.real), PAD)

    def token_nll(self, batch: Batch, memory: Memory, capacity: Capacity, seeds: Seeds) -> Float[Array, "batch length"]:
        """Of the labels that `teacher_forcing` gives."""
        inputs, labels = self.teacher_forcing(batch)
        return nll(self.logits(memory, inputs.clip(0), seeds), labels)

    def score(self, batch: Batch, memory: Memory, capacity: Capacity = PADDED, seeds: Seeds = None) -> Scores:
        forced = len(self.architecture.prefix) - 1
        token_nll = jnp.where(batch.target != PAD, self.token_nll(batch, memory, capacity, seeds)[:, forced:], 0)
        return Scores(token_nll, self.problem_type(memory), memory.terms | {"reply_nll": token_nll.sum(1)})

    def __call__(self, batch: Batch, capacity: Capacity = PADDED, seeds: Seeds = None) -> Scores:
        return self.score(batch, self.encode(batch, capacity.encoder, branch(seeds, 0)), capacity, branch(seeds, 1))

    @nn.nowrap
    def teacher_forcing(self, batch: Batch) -> tuple[Int[Array, "batch length"], Int[Array, "batch length"]]:
        """The decoder's inputs and labels: the forced prefix and the target, one position apart."""
        prefix = jnp.tile(jnp.array(self.architecture.prefix), (len(batch.target), 1))
        sequence = jnp.concatenate([prefix, batch.target], 1)
        return sequence[:, :-1], sequence[:, 1:]

    @nn.nowrap
    def loss_weights(self) -> Mapping[str, float]:
        """The loss is the weighted sum of these terms' means. Other terms are only logged."""
        return {"reply_nll": self.config.reply_weight}

    @nn.nowrap
    def counted(self, batch: Batch) -> Mapping[str, Bool[Array, "..."]]:
        """What a term's mean is over, where that is not the examples."""
        return {"reply_nll": batch.target != PAD}

    @nn.nowrap
    def token_loads(self, examples: Batch) -> Loads:
        """Each example's real encoder and decoder positions, from which batches are planned and capacities set."""
        targets = (examples.target != PAD).sum(1) + len(self.architecture.prefix) - 1
        return np.stack([examples.input_tokens(), targets], 1)

    @nn.nowrap
    def planner(self, examples: Batch) -> Planner:
        return Planner(self.token_loads(examples))

    @nn.nowrap
    def for_decoding(self, params: Params) -> Any:
        """Whatever `stepper` would compute from the parameters alone. It is made once, and kept."""
        return None

    @nn.nowrap
    def blank_recall(self, batch: Batch) -> Any:
        """For a model that has `encode_recalling`: what it recalls before a conversation's first turn."""
        return None

    @nn.nowrap
    def encode_recalling(self, params: Params, prepared: Any, batch: Batch, recall: Any) -> tuple[Memory, Any]:
        """As `encode`, for one example and with its last turn's work. Also gives what the next turn recalls."""
        raise NotImplementedError

    @nn.nowrap
    def stepper(self, params: Params, prepared: Any, batch: Batch, memory: Memory, capacity: Capacity) -> Stepper:
        """`prepared` is the result of `for_decoding`."""

        def logits(tokens: Int[Array, "batch length"]) -> Any:
            return self.apply({"params": params}, memory, tokens, method="logits")

        return UncachedStepper(logits, len(batch.row))


def initial_params(model: Generator, key: Array) -> Params:
    """Random parameters. No shape depends on the inputs' lengths, so the smallest batch serves."""
    return model.clone(mesh=None).init(key, jax.tree.map(jnp.asarray, smallest_batch(model.features)))["params"]
