"""Text as a model's word pieces, on which some groups compute their scores."""

import contextlib

import tokenizers

from glhg_jax.base.errors import UserError, first_line
from glhg_jax.base.files import read_records, read_text
from glhg_jax.base.hub import MissingFileError, Repository
from glhg_jax.base.text import folded
from glhg_jax.metrics.text import Splitter
from glhg_jax.pretrained.tokenizer_files import pretrained_tokenizer

_LOST = "__unk__"  # What the ESConv code writes for a piece outside its vocabulary.


def _backend(repository: Repository) -> tokenizers.Tokenizer:
    family = ""
    with contextlib.suppress(MissingFileError):
        family = str(read_records(repository.fetch("config.json"))[0][1].get("model_type"))
    path = repository.fetch("tokenizer.json", "vocab.json")
    if family == "blenderbot-small" or path.name == "vocab.json":
        # Without a config, BlenderBot-small's vocabulary is known by its unknown token.
        family = family or ("blenderbot-small" if _LOST in read_text(path) else "bart")
        return pretrained_tokenizer(repository, family, 0, chat_template=False).backend
    try:
        backend = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise UserError(f"{path} is damaged ({first_line(error)})") from error
    backend.no_padding()
    backend.no_truncation()
    return backend


def word_pieces(name: str) -> Splitter:
    """By the tokenizer of a checkpoint, a run or an export. Text is put in lower case first."""
    backend = _backend(Repository(name))

    def split(text: str) -> list[str]:
        parts = (backend.encode(part, add_special_tokens=False).tokens for part in folded(text).split(_LOST))
        return [piece for pieces in parts for piece in (_LOST, *pieces)][1:]

    return split
