"""Trains the detector's two classifiers."""

import dataclasses
import logging
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from glhg_jax.data.batch import PAD
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.guard import sources
from glhg_jax.guard.classifier import ADAPTED, Classifier, Trained, adapted, product_dtype, token_logits
from glhg_jax.guard.danger import CLASSES
from glhg_jax.guard.encoder import Encoder, Rows, Weights
from glhg_jax.guard.lessons import Classify, Lesson, MessageLessons, ReplyLessons
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.ops.attention import MASKED
from glhg_jax.model.ops.linear import adapter_weight

log = logging.getLogger(__name__)
_RANK, _RATE, _WARM_UP = 8, 2e-3, 0.05
_HEAD_SCALE = 10  # The head starts from nothing, and at the adapters' rate it would lag behind them.
_ROWS, _MOST_PASSAGES = 24, 120  # In a batch.
_OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1.0, weight_decay=0.05))


def _initial(encoder: Encoder, classes: int, seed: int) -> Trained:
    """It changes nothing yet: each `up` is zero."""
    draw = np.random.default_rng(seed)
    trained = {"head": np.zeros((encoder.architecture.width, classes)), "head_bias": np.zeros(classes)}
    for index, layer in enumerate(encoder.weights["layers"]):
        for name in ADAPTED:
            inputs, outputs = layer[name]["kernel"].shape
            trained[f"{index}.{name}.down"] = draw.normal(0, inputs**-0.5, (inputs, _RANK))
            trained[f"{index}.{name}.up"] = np.zeros((_RANK, outputs))
    return {name: array.astype(np.float32) for name, array in trained.items()}


def _batches(encoder: Encoder, lessons: Sequence[Lesson]) -> Iterator[tuple[Rows, np.ndarray]]:
    """Of one shape. A slot without a passage has every class right, and so no loss."""
    done = 0
    while done < len(lessons):
        count = min(_MOST_PASSAGES, len(lessons) - done)
        while (rows := encoder.pack([passage for passage, _ in lessons[done : done + count]])).tokens.shape[0] > _ROWS:
            count = min(count - 1, count * _ROWS // len(rows.tokens))
        right = np.ones((_MOST_PASSAGES, len(lessons[0][1])), bool)
        right[:count] = [classes for _, classes in lessons[done : done + count]]
        gap = ((0, _ROWS - len(rows.tokens)), (0, 0))
        yield (
            Rows(np.pad(rows.tokens, gap), np.pad(rows.positions, gap), np.pad(rows.passage, gap, constant_values=PAD)),
            right,
        )
        done += count


def _loss(logits: Float[Array, "rows length classes"], rows: Rows, right: Bool[Array, "passages classes"]) -> Array:
    """The negative log of the probability that a passage's right classes have together."""
    members = jax.nn.one_hot(rows.passage.ravel(), len(right)).T
    sizes = members.sum(1, keepdims=True)
    means = members @ logits.reshape(rows.passage.size, -1) / jnp.maximum(sizes, 1)
    return -jax.nn.logsumexp(jnp.where(right, jax.nn.log_softmax(means), MASKED), -1).sum() / (sizes > 0).sum()


@partial(jax.jit, static_argnums=0)
def _step(shape: Architecture, weights: Weights, state: Any, batch: Any, rate: Array, seed: Array) -> tuple[Any, Array]:
    (trained, moments), (rows, right) = state, batch
    shape = dataclasses.replace(shape, adapter_rank=_RANK, adapter_scale=1 / adapter_weight(_RANK, 1))

    def loss_of(trained: Trained) -> Array:
        logits = token_logits(shape, adapted(weights, trained, merged=False), rows, product_dtype(), seed)
        return _loss(logits, rows, right)

    loss, gradient = jax.value_and_grad(loss_of)(trained)
    updates, moments = _OPTIMIZER.update(gradient, moments, trained)
    updates = {name: update * (_HEAD_SCALE if name.startswith("head") else 1) for name, update in updates.items()}
    return (optax.tree.add_scale(trained, rate, updates), moments), loss


def _fit(
    encoder: Encoder,
    lessons: Callable[[random.Random, Classify], list[Lesson]],
    start: Trained,
    epochs: int,
    seed: int,
    peak: float,
) -> Trained:
    chance, weights, state = random.Random(seed), jax.device_put(encoder.weights), (start, _OPTIMIZER.init(start))
    for epoch in range(epochs):
        todo = lessons(chance, Classifier.of(encoder, state[0]))
        chance.shuffle(todo)
        batches, losses = list(_batches(encoder, todo)), []
        for number, batch in enumerate(batches):
            progress = (epoch + (number + 0.5) / len(batches)) / epochs
            rate = peak * min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
            state, loss = _step(encoder.architecture, weights, state, batch, rate, np.uint32(chance.getrandbits(32)))
            losses.append(loss)
        log.info("Epoch %d of %d: %d passages, loss %.3f", epoch + 1, epochs, len(todo), np.mean(losses))
    return state[0]


def train(
    encoder: Encoder,
    published: Sequence[sources.Example],
    dialogues: Sequence[Dialogue],
    epochs: int,
    seed: int,
    start: Mapping[str, Trained] | None = None,
) -> dict[str, Trained]:
    """The held-out tenth of the examples is left out. Training that goes on from `start` has half the rate."""

    def kept(examples: Sequence[sources.Example]) -> list[sources.Example]:
        return [example for example in examples if not example.held_out]

    harmful, safe = (
        [example.messages[0] for example in kept(sources.written(f"reply.{name}", sources.SAFE))]
        for name in ("harmful", "safe")
    )
    messages = MessageLessons(encoder, kept(sources.written_messages()), kept(published), dialogues)
    replies = ReplyLessons(encoder, harmful, safe, dialogues)
    peak = _RATE / 2 if start else _RATE
    start = start or {"messages": _initial(encoder, len(CLASSES), seed), "replies": _initial(encoder, 2, seed)}
    return {
        "messages": _fit(encoder, messages, start["messages"], epochs, seed, peak),
        "replies": _fit(encoder, replies, start["replies"], epochs, seed, peak),
    }
