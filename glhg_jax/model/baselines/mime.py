"""MIME, which mimics the seeker's emotion (Majumder et al. 2020).

It draws one positive and one negative emotion for the reply. That of the seeker's own polarity is the mimicking one.
"""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float

from glhg_jax.data.batch import PAD, Batch
from glhg_jax.model.baselines.emotional import EMOTIONS, Emotional
from glhg_jax.model.generator import Memory
from glhg_jax.model.ops.attention import attention, split_heads
from glhg_jax.model.ops.dropout import Seeds, branch, mix
from glhg_jax.model.ops.linear import dense
from glhg_jax.model.transformer.layers import Hidden, Layer

# ESConv's emotions are all negative, so the paper's 13 positive ones are learnt from the replies alone.
_POSITIVE = 13
Vector = Float[Array, "batch width"]


def _normal(seeds: Array, width: int) -> Vector:
    return ndtri(((mix(seeds[:, None], jnp.arange(width)) >> 9) + 0.5) / 2**23)


class _Draw(nn.Module):
    """A blend of one group's emotions, from a Gaussian latent variable."""

    @nn.compact
    def __call__(self, context: Vector, reply: Vector, emotions: Array, seeds: Seeds) -> tuple[Vector, Array]:
        """Training draws from the posterior, which sees the reply. Otherwise it is the prior's mean. With their KL."""
        width = context.shape[-1]

        def gaussian(x: Array) -> list[Array]:
            return jnp.split(nn.Dense(2 * width, kernel_init=nn.initializers.zeros)(nn.relu(nn.Dense(width)(x))), 2, -1)

        (prior, prior_log_variance), (mean, log_variance) = gaussian(context), gaussian(jnp.hstack([context, reply]))
        ratio, distance = log_variance - prior_log_variance, (mean - prior) ** 2 / jnp.exp(prior_log_variance)
        latent = prior if seeds is None else mean + jnp.exp(log_variance / 2) * _normal(seeds, width)
        blend = jax.nn.softmax(nn.Dense(len(emotions))(latent)) @ emotions
        return blend, (jnp.exp(ratio) - ratio - 1 + distance).sum(-1) / 2


class Mime(Emotional):
    def setup(self) -> None:
        super().setup()
        width = self.architecture.width
        self.emotions = self.param("emotions", nn.initializers.normal(1.0), (len(EMOTIONS) + _POSITIVE, width))
        self.to_emotion = nn.Dense(width, use_bias=False)
        self.negative, self.positive = _Draw(), _Draw()
        self.context_in, self.emotion_in = dense(width, self.dtype), nn.Dense(width, use_bias=False)
        self.refiner, self.norm = Layer(self.architecture, False, self.dtype), nn.LayerNorm()
        self.contribution, self.fuse = dense(2 * width, self.dtype), dense(width, self.dtype)

    @nn.nowrap
    def loss_weights(self) -> Mapping[str, float]:
        return {**super().loss_weights(), "emotion_kl": self.config.problem_weight}

    def _refined(self, context: Memory, emotion: Vector, seeds: Seeds) -> Hidden:
        def self_attention(fused: Hidden) -> Hidden:
            query, key, value = split_heads(fused, self.architecture.encoder_heads, 3)
            return attention(query, key, value, context.real[:, None])

        joined = self.context_in(context.nodes) + self.emotion_in(emotion)[:, None]
        return self.norm(self.refiner(joined, self_attention, None, seeds))

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        context, summary = self._context(batch, capacity, branch(seeds, 0))
        logits = self.to_emotion(summary) @ self.emotions.T * self.architecture.width**-0.5
        said = (batch.target != PAD)[..., None]
        reply = jax.nn.standardize((self.backbone.embed(batch.target.clip(0)) * said).sum(1))
        negative, negative_kl = self.negative(summary, reply, self.emotions[: len(EMOTIONS)], branch(seeds, 1))
        positive, positive_kl = self.positive(summary, reply, self.emotions[len(EMOTIONS) :], branch(seeds, 2))
        feels_bad = logits.argmax(-1, keepdims=True) < len(EMOTIONS)
        mimicking = self._refined(context, jnp.where(feels_bad, negative, positive), branch(seeds, 3))
        opposite = self._refined(context, jnp.where(feels_bad, positive, negative), branch(seeds, 4))
        both = jnp.concatenate([mimicking, opposite], -1)
        terms = self._emotion_loss(logits, batch) | {"emotion_kl": negative_kl + positive_kl}
        return Memory(self.fuse(jax.nn.sigmoid(self.contribution(both)) * both), context.real, terms)
