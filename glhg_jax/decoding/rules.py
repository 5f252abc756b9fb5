"""Which tokens may come next. Beam search and sampling obey the same rules."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from glhg_jax.data.batch import PAD
from glhg_jax.model.ops.packing import Packing

LogProbs = Float[Array, "batch hypotheses vocab"]


class Settings(NamedTuple):
    """Traced values: changing them compiles nothing. Lengths count the reply's tokens, its end token included.

    There is one `seed`, or one for each example. `strategies` says which of the rules' strategies are allowed.
    """

    seed: ArrayLike
    temperature: ArrayLike
    top_p: ArrayLike
    length_penalty: ArrayLike
    min_length: ArrayLike
    max_length: ArrayLike
    strategies: ArrayLike = True


class Hypotheses(NamedTuple):
    """Replies, best first, with PAD after their end. A slot that holds none has a log-probability of minus infinity.

    `strategy` counts from the first strategy token, and is PAD for a model that has none. `predicted` is the model's
    likeliest, whatever is drawn, forced or barred.
    """

    tokens: Int[Array, "batch hypotheses length"]
    log_prob: Float[Array, "batch hypotheses"]
    strategy: Int[Array, "batch hypotheses"]
    predicted: Int[Array, "batch hypotheses"]


@dataclass(frozen=True)
class Rules:
    """A sequence is the forced `prefix`, a token from `strategies` if there are any, and up to `room` reply tokens.

    Reply tokens lie below `text_size` and outside `banned`.
    """

    prefix: tuple[int, ...]
    end: int
    banned: tuple[int, ...]
    text_size: int
    strategies: range
    no_repeat_ngram: int
    room: int
    top_k: int = 0
    repetition_penalty: float = 1.0

    @property
    def lead(self) -> int:
        """The number of tokens before the reply."""
        return len(self.prefix) + bool(self.strategies)

    @property
    def steps(self) -> int:
        return self.lead - 1 + self.room

    def start(self, batch: int, hypotheses: int) -> Int[Array, "batch hypotheses steps+1"]:
        return (
            jnp.full((batch, hypotheses, self.steps + 1), PAD).at[..., : len(self.prefix)].set(jnp.array(self.prefix))
        )

    def hypotheses(self, sequences: Array, log_prob: Float[Array, "batch hypotheses"], predicted: Array) -> Hypotheses:
        strategy = (
            sequences[..., self.lead - 1] - self.strategies.start if self.strategies else jnp.full(log_prob.shape, PAD)
        )
        return Hypotheses(sequences[..., self.lead :], log_prob, strategy, predicted)

    def predicted(self, so_far: Int[Array, "batch hypotheses"], logits: Array, live: Packing, position: Array) -> Array:
        """The likeliest strategy, once a step has given its packed `logits`."""
        if not self.strategies:
            return so_far
        likeliest = live.unpack(logits[..., self.strategies.start : self.strategies.stop].argmax(-1))
        return jnp.where(self.reply_length(position) == 0, likeliest[:, :1], so_far)

    def reply_length(self, position: Array) -> Array:
        """The reply's length once the token after `position` is added."""
        return position + 2 - self.lead

    def ends(self, tokens: Array, position: Array, settings: Settings) -> Array:
        """Whether each of these tokens, put after `position`, is its reply's last. A forced one never is."""
        length = self.reply_length(position)
        return (length > 0) & ((tokens == self.end) | (length >= settings.max_length))

    def penalised(self, scores: LogProbs, sequences: Array) -> LogProbs:
        """The repetition penalty of Keskar et al. (2019), on the tokens that the reply already has."""
        if self.repetition_penalty == 1:
            return scores
        reply = sequences[..., self.lead :]
        seen = jnp.take_along_axis(scores, reply.clip(0), -1)
        lower = jnp.where(seen < 0, seen * self.repetition_penalty, seen / self.repetition_penalty)
        places = jnp.where(reply == PAD, scores.shape[-1], reply)
        return jnp.put_along_axis(scores, places, lower, -1, inplace=False, mode="drop")

    def apply(self, log_probs: LogProbs, sequences: Array, position: Array, settings: Settings) -> LogProbs:
        """Minus infinity for what may not follow `position`. A forced token costs nothing."""
        ids, length = jnp.arange(log_probs.shape[-1]), self.reply_length(position)
        allowed = (ids < self.text_size).at[jnp.array(self.banned, jnp.int32)].set(False)
        allowed &= (ids != self.end) | (length > settings.min_length)
        if self.strategies:
            strategies = (
                jnp.zeros_like(allowed).at[self.strategies.start : self.strategies.stop].set(settings.strategies)
            )
            allowed = jnp.where(length == 0, strategies, allowed)
        if len(self.prefix) > 1:
            forced = position + 1 < len(self.prefix)
            allowed = jnp.where(forced, ids == jnp.array(self.prefix)[position + 1], allowed)
            log_probs = jnp.where(forced, 0.0, log_probs)
        return self._ban_repeats(jnp.where(allowed, log_probs, -jnp.inf), sequences[..., self.lead :], length - 1)

    def _ban_repeats(self, log_probs: LogProbs, reply: Array, written: Array) -> LogProbs:
        """Bans the last token of every earlier n-gram whose other tokens are those that the reply now ends with."""
        order = self.no_repeat_ngram
        starts = self.room - order + 1
        if not order or starts < 1:
            return log_probs
        repeats = jnp.arange(starts) + order <= written  # One entry per place where an n-gram can start.
        newest_start, nothing = written - (order - 1), log_probs.shape[-1]
        for offset in range(order - 1):
            repeats &= reply[..., offset : offset + starts] == reply[..., newest_start + offset, None]
        banned = jnp.where(repeats, reply[..., order - 1 :], nothing)
        return jnp.put_along_axis(log_probs, banned, -jnp.inf, -1, inplace=False, mode="drop")


def in_blocks(x: Float[Array, "... vocab"], fill: float, size: int = 128) -> Float[Array, "... blocks size"]:
    """The vocabulary in equal blocks. Choosing a block and then a token is far cheaper than one pass over all."""
    padding = [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % size)]
    return jnp.pad(x, padding, constant_values=fill).reshape(*x.shape[:-1], -1, size)
