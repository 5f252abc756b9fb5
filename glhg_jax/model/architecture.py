"""The shape of a backbone."""

from dataclasses import dataclass

DECODER_ONLY = ("gpt2", "llama")


@dataclass(frozen=True)
class Architecture:
    """`prefix` holds the tokens that the decoder is given before every reply. A decoder-only model has no encoder.

    `rotary` holds the frequencies of rotary positions, which take the place of learnt ones. The last three fields
    come from a run's settings, not from the backbone: `new_tokens` counts the strategies that end the vocabulary.
    """

    family: str
    vocab_size: int
    width: int
    positions: int
    encoder_layers: int
    encoder_heads: int
    encoder_hidden: int
    decoder_layers: int
    decoder_heads: int
    decoder_hidden: int
    activation: str
    scale_embedding: bool
    dropout: float
    attention_dropout: float
    activation_dropout: float
    prefix: tuple[int, ...]
    key_value_heads: int = 0
    norm_epsilon: float = 1e-5
    rotary: tuple[float, ...] = ()
    tied: bool = True
    new_tokens: int = 0
    adapter_rank: int = 0
    adapter_scale: float = 1.0

    @property
    def pre_norm(self) -> bool:
        return self.family == "blenderbot" or self.decoder_only

    @property
    def decoder_only(self) -> bool:
        return self.family in DECODER_ONLY

    @property
    def head_width(self) -> int:
        return self.width // self.decoder_heads

    @property
    def cached_heads(self) -> int:
        """The decoder's key and value heads, which in grouped-query attention are fewer than its query heads."""
        return self.key_value_heads or self.decoder_heads
