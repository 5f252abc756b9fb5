"""What the model takes."""

from typing import Any, NamedTuple

from jaxtyping import Bool, Int, Shaped

PAD = -1
# NumPy arrays on the host and JAX arrays on devices.
Array = Any


class Batch(NamedTuple):
    """PAD fills token arrays past their end and stands for no label. A source that is switched off has length 0.

    `turns` gives each history token's turn, counted from 0, and `speakers` is 1 for the seeker's tokens and 0 for the
    supporter's; the start token has PAD in both. `texts` and `features` hold what a model's `features` asks for.
    """

    history: Int[Array, "batch history"]
    last_utterance: Bool[Array, "batch history"]
    situation: Int[Array, "batch situation"]
    intention: Int[Array, "batch intention"]
    target: Int[Array, "batch target"]
    problem_type: Int[Array, " batch"]
    row: Int[Array, " batch"]
    turns: Int[Array, "batch history"] = None
    speakers: Int[Array, "batch history"] = None
    texts: dict[str, Int[Array, "batch length"]] = {}  # noqa: RUF012
    features: dict[str, Shaped[Array, "batch ..."]] = {}  # noqa: RUF012

    def sources(self) -> list[Int[Array, "batch length"]]:
        """The token arrays that an encoder reads: the situation, the intention, the history, and `texts` by name."""
        return [self.situation, self.intention, self.history, *(self.texts[name] for name in sorted(self.texts))]

    def input_tokens(self) -> Int[Array, " batch"]:
        return sum((source != PAD).sum(1) for source in self.sources())


class Capacity(NamedTuple):
    """The most real tokens that one device holds in the encoder and in the decoder. None computes on padding too."""

    encoder: int | None = None
    decoder: int | None = None


PADDED = Capacity()
