"""The Role Factored Tensor Model (Weber et al. 2018): one vector for an event."""

from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

PREDICATE, SUBJECT, OBJECT, MODIFIER = range(4)
WORDS_PER_SLOT = 2


@dataclass(frozen=True)
class RFTMConfig:
    words: int
    width: int = 100
    rank: int = 256


class EventInputs(NamedTuple):
    """The slots are predicate, subject, object and modifier. Word 0 is padding, or a word outside the vocabulary."""

    words: Int[Array, "events slots words"]
    pretrained: Float[Array, "events slots pretrained"]
    has_object: Bool[Array, " events"]
    negated: Bool[Array, " events"]


def unit(vectors: Float[Array, "... width"]) -> Float[Array, "... width"]:
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True) + 1e-8)


def _near_identity(_key: Array, shape: tuple[int, int, int]) -> Float[Array, "slots width width"]:
    """A scaled identity for each of the last slots. Few stored events have a subject, so its scale starts small."""
    slots, width, _ = shape
    scales = jnp.array([1.0, 0.3, 1.0, 1.0])  # Predicate, subject, object, modifier.
    return scales[-slots:, None, None] * jnp.eye(width)


class RFTM(nn.Module):
    """event = sum over roles r of W_r T(a_r, p), where T(a, p)_i = sum_jk T_ijk p_j a_k.

    Two things are ours. T is a sum of `rank` outer products, which trains three times as fast as the full tensor. And a
    linear term is added, so that words the training pairs lack keep their pretrained meaning.
    """

    config: RFTMConfig

    @nn.compact
    def __call__(self, inputs: EventInputs) -> Float[Array, "events width"]:
        width, rank, normal = self.config.width, self.config.rank, nn.initializers.normal
        # spaCy gives many words one vector ("work" and "hard"), so each known word also learns an offset.
        offsets = self.param("word_offsets", nn.initializers.zeros, (self.config.words, width))
        projection = self.param("projection", normal(width**-0.5), (inputs.pretrained.shape[-1], width))
        known = (inputs.words > 0)[..., None]
        slots = unit(inputs.pretrained @ projection + jnp.sum(offsets[inputs.words] * known, axis=-2))

        # Without a stand-in, the tensor would send every event that has no argument to zero.
        stand_in = self.param("no_object", normal(0.1), (width,))
        arguments = slots.at[:, OBJECT].add(stand_in * ~inputs.has_object[:, None])[:, SUBJECT:]
        by_predicate = slots[:, PREDICATE] @ self.param("tensor_predicate", normal(1.0), (width, rank))
        by_argument = arguments @ self.param("tensor_argument", normal(1.0), (width, rank))
        tensor_output = self.param("tensor_output", normal(0.1 * rank**-0.5), (rank, width))
        composed = (by_predicate[:, None] * by_argument) @ tensor_output

        event = jnp.einsum("eri,rio->eo", composed, self.param("roles", _near_identity, (3, width, width)))
        event += jnp.einsum("esi,sio->eo", slots, self.param("linear", _near_identity, (4, width, width)))
        event += self.param("negation", normal(0.05), (width,)) * inputs.negated[:, None]
        return unit(event)
