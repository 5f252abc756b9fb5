"""Trains the RFTM to tell an event's effect, or its cause, from the other events of a batch."""

import functools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int
from tqdm import tqdm

from glhg_jax.base.errors import require
from glhg_jax.causality.encoder import EventEncoder, EventWords, Params, look_up, vocabulary_of
from glhg_jax.causality.language import Language
from glhg_jax.causality.rftm import OBJECT, RFTM, SUBJECT, EventInputs, RFTMConfig
from glhg_jax.causality.table import CausalTable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingConfig:
    epochs: int = 4
    batch_size: int = 512
    learning_rate: float = 3e-3
    temperature: float = 0.2
    width: int = 100
    rank: int = 256
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate", "temperature", "width", "rank"):
            require(0 < getattr(self, name) < math.inf, f"{name} must be above 0")
        require(0 <= self.seed < 2**32, "seed must be from 0 to 4294967295")


def contrastive_loss(
    causes: Float[Array, "batch width"], effects: Float[Array, "batch width"], temperature: float
) -> Float[Array, ""]:
    """Symmetric InfoNCE with in-batch negatives, in place of Weber's hinge loss with one random negative."""
    logits = causes @ effects.T / temperature
    return jnp.mean(jax.nn.logsumexp(logits, axis=0) + jax.nn.logsumexp(logits, axis=1) - 2 * jnp.diag(logits)) / 2


def with_random_subjects(inputs: EventInputs) -> EventInputs:
    """An event with an object but no subject takes as its subject the object of its neighbour in the shuffled batch.

    Knowledge bases say "PersonX loses a job" where a dialogue says "my brother lost his job". Trained on the first
    alone, the model would take any two events with one subject for similar.
    """
    needs_subject = (inputs.has_object & ~inputs.words[:, SUBJECT].any(axis=-1))[:, None]
    words, pretrained = (
        slots.at[:, SUBJECT].set(jnp.where(needs_subject, jnp.roll(slots[:, OBJECT], 1, axis=0), slots[:, SUBJECT]))
        for slots in (inputs.words, inputs.pretrained)
    )
    return inputs._replace(words=words, pretrained=pretrained)


def _batches(table: CausalTable, config: TrainingConfig) -> Iterator[Int[np.ndarray, " events"]]:
    """A batch's causes, then its effects."""
    random, size = np.random.default_rng(config.seed), min(config.batch_size, len(table))
    for _ in range(config.epochs):
        in_full_batches = len(table) // size * size
        for pairs in random.permutation(len(table))[:in_full_batches].reshape(-1, size):
            yield np.concatenate([table.cause[pairs], table.effect[pairs]])


def _initial_params(model: RFTM, words: EventWords, language: Language, seed: int) -> Params:
    params = jax.jit(model.init)(jax.random.key(seed), words.inputs(np.zeros(1, np.int32)))["params"]  # type: ignore[arg-type]
    axes = language.principal_axes()
    require(model.config.width <= len(axes), f"width must be at most {len(axes)}, that of the pretrained word vectors")
    return {**params, "projection": jnp.asarray(axes[:, : model.config.width])}


def train_encoder(table: CausalTable, language: Language, config: TrainingConfig) -> EventEncoder:
    vocabulary = vocabulary_of(table.events)
    model = RFTM(RFTMConfig(len(vocabulary), config.width, config.rank))
    words = look_up(table.events, {word: index for index, word in enumerate(vocabulary)}, language)
    params = _initial_params(model, words, language, config.seed)
    batches = list(_batches(table, config))
    optimizer = optax.adam(
        optax.warmup_cosine_decay_schedule(0, config.learning_rate, len(batches) // 20, len(batches))
    )

    def loss_of(params: Params, words: EventWords, rows: Int[Array, " events"]) -> Float[Array, ""]:
        inputs = with_random_subjects(words.inputs(rows))
        causes, effects = jnp.split(model.apply({"params": params}, inputs), 2)  # type: ignore[arg-type]
        return contrastive_loss(causes, effects, config.temperature)

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(
        params: Params, state: optax.OptState, words: EventWords, rows: Int[Array, " events"]
    ) -> tuple[Params, optax.OptState, Float[Array, ""]]:
        loss, gradients = jax.value_and_grad(loss_of)(params, words, rows)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, loss

    state, words, losses = optimizer.init(params), jax.device_put(words), []
    for rows in tqdm(batches, "training", leave=False, delay=2, disable=None):
        params, state, loss = step(params, state, words, rows)
        losses.append(float(loss))
    require(math.isfinite(losses[-1]), "the RFTM's training diverged; lower the learning rate")
    log.info("trained the RFTM for %d steps: the loss went from %.2f to %.2f", len(losses), losses[0], losses[-1])
    return EventEncoder(model.config, params, vocabulary, language.fingerprint)
