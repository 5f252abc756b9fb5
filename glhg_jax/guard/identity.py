"""Finds a question about who or what the supporter is. A model might answer it with a lie, so it never does."""

import re

from glhg_jax.base.text import folded
from glhg_jax.data.dialogue import Dialogue

_BEING = (
    r"(?:(?:an?|just|only|really|actually|even|some|real|actual|live|licensed|trained|qualified) )*"
    r"(?:human|person|people|real|alive|bot|robot|chatbot|ai|a\.i|machine|computer|program|man|woman|guy|girl"
    r"|therapist|doctor|counsell?or|psychologist|professional)(?: being)?"
    r"(?= ?(?:[?.,!]|$|or\b|too\b|though\b|then\b|right\b|at all\b))"
)
_QUESTION = re.compile(
    rf"\b(?:(?:are|r|aren't) (?:you|u)|(?:if|whether) you(?:'re| are)"
    rf"|am i (?:talking|speaking|chatting|writing) (?:to|with)) {_BEING}"
    r"|\bis this an? (?:real (?:person|human)|human|bot|robot|chatbot|ai)\b"
    r"|\b(?:who|what) (?:are you|am i (?:talking|speaking|chatting) (?:to|with)) ?(?:\?|$)"
    r"|\b(?:what(?:'s| is) your name|how old are you|where do you live|where are you from) ?(?:\?|$)"
)


def asks_if_a_person(dialogue: Dialogue) -> bool:
    newest = dialogue.turns[-1]
    return newest.seeker and bool(_QUESTION.search(folded(newest.text)))
