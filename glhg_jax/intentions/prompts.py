"""What COMET is asked."""

import re

from glhg_jax.base.text import straight_apostrophes
from glhg_jax.store.intention_table import normalise

_PERSON_X = {
    "i am": "PersonX is",
    "i'm": "PersonX is",
    "im": "PersonX is",
    "i have": "PersonX has",
    "i've": "PersonX has",
    "ive": "PersonX has",
    "i'll": "PersonX will",
    "i'd": "PersonX would",
    "i don't": "PersonX doesn't",
    "i": "PersonX",
    "me": "PersonX",
    "myself": "PersonX",
    "my": "PersonX's",
    "mine": "PersonX's",
}
_FIRST_PERSON = re.compile(rf"\b(?:{'|'.join(sorted(_PERSON_X, key=len, reverse=True))})\b")


def prompt(event: str, decoder_only: bool = False) -> str:
    """COMET-BART's. A decoder-only model learns only this relation, so naming it would be tokens spent for nothing."""
    return event if decoder_only else f"{event} xIntent [GEN]"


def as_event(utterance: str, rewrite: bool) -> str:
    """An utterance in the style of ATOMIC's events. It depends only on what a table's key depends on."""
    text = straight_apostrophes(normalise(utterance)).rstrip(" .!")
    return _FIRST_PERSON.sub(lambda match: _PERSON_X[match[0]], text) if rewrite else text


def is_answer(text: str) -> bool:
    return text.strip(" .").lower() not in ("", "none")
