"""The shape of a backbone."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """`prefix` holds the tokens that the decoder is given before every reply."""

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

    @property
    def pre_norm(self) -> bool:
        return self.family == "blenderbot"
