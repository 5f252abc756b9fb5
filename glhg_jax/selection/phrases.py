"""How much of a reply is stock phrasing, and how much of it echoes the conversation."""

import re
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet

from glhg_jax.base.errors import UserError
from glhg_jax.base.files import PathLike, read_versioned, write_json
from glhg_jax.base.text import straight_apostrophes
from glhg_jax.data.common_words import CommonWords, distinct, widespread
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.metrics.text import ngrams

ECHO_TURNS = 6  # About what fits in the model's history.
_FORMAT, _VERSION = "glhg stock phrases", 1
_STOCK_WORDS, _ECHO_WORDS = 2, 4
_WORD = re.compile(r"\w+(?:'\w+)*")


def _phrases(text: str, length: int) -> list[str]:
    words = _WORD.findall(straight_apostrophes(text.lower()))
    return [" ".join(phrase) for phrase in ngrams(words, length)]


def stock_phrases(dialogues: Sequence[Dialogue]) -> frozenset[str]:
    """The bigrams of common words that supporters use across dialogues."""
    used = [
        [pair for turn in dialogue.turns if not turn.seeker for pair in _phrases(turn.text, _STOCK_WORDS)]
        for dialogue in distinct(dialogues)
    ]
    return frozenset(filter(CommonWords(dialogues).cover, widespread(used)))


def _shares(replies: Iterable[str], length: int, known: AbstractSet[str], too_short: float) -> list[float]:
    found = (_phrases(reply, length) for reply in replies)
    return [sum(phrase in known for phrase in phrases) / len(phrases) if phrases else too_short for phrases in found]


def stock_shares(replies: Iterable[str], stock: AbstractSet[str]) -> list[float]:
    """The share of each reply's bigrams that are stock. A one-word reply counts as all stock."""
    return _shares(replies, _STOCK_WORDS, stock, 1.0)


def echo_shares(replies: Iterable[str], history: Sequence[str]) -> list[float]:
    """The share of each reply's 4-grams that either speaker used in the newest turns."""
    said = {phrase for turn in history[-ECHO_TURNS:] for phrase in _phrases(turn, _ECHO_WORDS)}
    return _shares(replies, _ECHO_WORDS, said, 0.0)


def read_stock(path: PathLike) -> frozenset[str]:
    phrases = read_versioned(path, _FORMAT, _VERSION).get("phrases")
    if not isinstance(phrases, list) or not all(isinstance(phrase, str) for phrase in phrases):
        raise UserError(f'{path} is damaged: "phrases" must be a list of texts')
    return frozenset(pair for phrase in phrases for pair in _phrases(phrase, _STOCK_WORDS))


def write_stock(path: PathLike, stock: AbstractSet[str]) -> None:
    write_json(path, {"format": _FORMAT, "version": _VERSION, "phrases": sorted(stock)})
