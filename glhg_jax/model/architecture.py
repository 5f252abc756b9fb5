"""The shape of a backbone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from glhg_jax.base.errors import UserError, require

FAMILIES = ("blenderbot-small", "bart", "blenderbot")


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

    @classmethod
    def from_transformers(cls, config: Mapping[str, Any], where: str) -> "Architecture":
        """Reads the config.json of a transformers checkpoint."""
        family, activation = config.get("model_type"), config.get("activation_function", "gelu")
        require(family in FAMILIES, f'{where} is a "{family}" model; a backbone must be one of {", ".join(FAMILIES)}')
        require(activation in ("gelu", "relu"), f'{where} uses the activation "{activation}"; only gelu and relu work')
        try:
            first = config.get("decoder_start_token_id")
            first = config["eos_token_id" if family == "bart" else "bos_token_id"] if first is None else first
            return cls(
                family=str(family),
                vocab_size=config["vocab_size"],
                width=config["d_model"],
                positions=config["max_position_embeddings"],
                encoder_layers=config["encoder_layers"],
                encoder_heads=config["encoder_attention_heads"],
                encoder_hidden=config["encoder_ffn_dim"],
                decoder_layers=config["decoder_layers"],
                decoder_heads=config["decoder_attention_heads"],
                decoder_hidden=config["decoder_ffn_dim"],
                activation=activation,
                scale_embedding=config.get("scale_embedding", False),
                dropout=config.get("dropout", 0.1),
                attention_dropout=config.get("attention_dropout", 0.0),
                activation_dropout=config.get("activation_dropout", 0.0),
                prefix=(first, config["bos_token_id"]) if family == "bart" else (first,),
            )
        except KeyError as error:
            raise UserError(f"{where}: config.json has no {error}") from None
