"""What the model takes."""

from typing import Any, NamedTuple

from jaxtyping import Bool, Int

PAD = -1
# NumPy arrays on the host and JAX arrays on devices.
Array = Any


class Batch(NamedTuple):
    """PAD fills token arrays past their end and stands for no label. A source that is switched off has length 0."""

    history: Int[Array, "batch history"]
    last_utterance: Bool[Array, "batch history"]
    situation: Int[Array, "batch situation"]
    intention: Int[Array, "batch intention"]
    target: Int[Array, "batch target"]
    problem_type: Int[Array, " batch"]
    row: Int[Array, " batch"]


class Capacity(NamedTuple):
    """The most real tokens that one device holds in the encoder and in the decoder. None computes on padding too."""

    encoder: int | None = None
    decoder: int | None = None


PADDED = Capacity()
