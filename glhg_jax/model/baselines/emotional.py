"""What MoEL and MIME share: an encoder that knows who spoke, and the seeker's emotion as a second thing to predict."""

from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from glhg_jax.data.batch import PAD, Batch
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.examples import Features
from glhg_jax.model.encoder_decoder import EncoderDecoder
from glhg_jax.model.generator import Memory, Terms, nll
from glhg_jax.model.ops.dropout import Seeds
from glhg_jax.model.ops.linear import initial_weights

# ESConv's `emotion_type`, without four that together have 16 dialogues.
EMOTIONS = ("anxiety", "depression", "sadness", "anger", "fear", "shame", "disgust")


class Emotional(EncoderDecoder):
    def setup(self) -> None:
        super().setup()
        self.speakers = nn.Embed(3, self.architecture.width, embedding_init=initial_weights)

    @nn.nowrap
    def features(self, dialogue: Dialogue) -> Features:
        """The label, which only the loss reads."""
        emotion = str(dialogue.extras.get("emotion_type", "")).strip().lower()
        return {"emotion": EMOTIONS.index(emotion) if emotion in EMOTIONS else PAD}

    @nn.nowrap
    def loss_weights(self) -> Mapping[str, float]:
        return {**super().loss_weights(), "emotion_nll": self.config.problem_weight}

    @nn.nowrap
    def counted(self, batch: Batch) -> Mapping[str, Bool[Array, "..."]]:
        return {**super().counted(batch), "emotion_nll": batch.features["emotion"] != PAD}

    def _context(self, batch: Batch, capacity: int | None, seeds: Seeds) -> tuple[Memory, Float[Array, "batch width"]]:
        """The sources as one sequence, and the state of the history's start token, which sums them up."""
        joined, start = jnp.concatenate(batch.sources(), 1), batch.situation.shape[1] + batch.intention.shape[1]
        marks = self.speakers(jnp.pad(batch.speakers + 1, ((0, 0), (start, 0))))
        (states,) = self.backbone.encode([joined], capacity, seeds, marks)
        return Memory(states, joined != PAD), states[:, start]

    @nn.nowrap
    def _emotion_loss(self, logits: Float[Array, "batch emotions"], batch: Batch) -> Terms:
        label = batch.features["emotion"]
        return {"emotion_nll": jnp.where(label != PAD, nll(logits, label), 0)}
