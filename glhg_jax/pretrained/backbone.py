"""Where a new run's transformer comes from: a pretrained checkpoint, or nothing."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from glhg_jax.base.errors import require
from glhg_jax.base.hub import Repository
from glhg_jax.config import Config
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.tokenizer import Tokenizer, learn_tokenizer
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.generator import Weights
from glhg_jax.pretrained.families import pretrained_weights, read_architecture
from glhg_jax.pretrained.tokenizer_files import pretrained_tokenizer


class Backbone(NamedTuple):
    architecture: Architecture
    tokenizer: Tokenizer
    weights: Weights


def pretrained_backbone(name: str, decoder_prefix: str = "", *, chat_template: bool = True) -> Backbone:
    repository = Repository(name)
    architecture = read_architecture(repository)
    weights = pretrained_weights(repository, architecture)
    tokenizer = pretrained_tokenizer(
        repository, architecture.family, architecture.vocab_size, chat_template=chat_template
    )
    if tokenizer.template:
        require(not decoder_prefix, f"model.decoder_prefix is for encoder-decoders, and {name} has no encoder")
        architecture = dataclasses.replace(architecture, prefix=(tokenizer.template.cue,))
    elif decoder_prefix:
        ids = [word.strip() for word in decoder_prefix.split(",")]
        valid = all(word.isdecimal() and int(word) < tokenizer.size for word in ids)
        require(valid, 'model.decoder_prefix must be token ids with commas between them, as in "2,0"')
        architecture = dataclasses.replace(architecture, prefix=tuple(map(int, ids)))
    return Backbone(architecture, tokenizer, weights)


def scratch_backbone(config: Config, dialogues: Sequence[Dialogue]) -> Backbone:
    """A small pre-norm transformer with random weights. Its vocabulary is learnt here, or is a backbone's."""
    size, data = config.scratch, config.data
    if size.tokenizer:
        lender = read_architecture(Repository(size.tokenizer))
        tokenizer = pretrained_tokenizer(Repository(size.tokenizer), lender.family, lender.vocab_size)
        tokenizer = dataclasses.replace(tokenizer, template=None)
    else:
        tokenizer = learn_tokenizer(dialogues, size.vocab_size)
    architecture = Architecture(
        family="blenderbot",
        vocab_size=tokenizer.size,
        width=size.width,
        positions=max(256, data.history_length + data.situation_length + data.intention_length, data.reply_length + 1),
        encoder_layers=size.encoder_layers,
        encoder_heads=size.heads,
        encoder_hidden=4 * size.width,
        decoder_layers=size.decoder_layers,
        decoder_heads=size.heads,
        decoder_hidden=4 * size.width,
        activation="gelu",
        scale_embedding=True,
        dropout=size.dropout,
        attention_dropout=0.0,
        activation_dropout=0.0,
        prefix=(tokenizer.start,),
    )
    return Backbone(architecture, tokenizer, {})
