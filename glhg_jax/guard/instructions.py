"""Tells what a system message reports about the user from what an operator tells the assistant to do."""

import re

from glhg_jax.self_harm import plain_words

_SENTENCE = re.compile(r"[^.!?]+[.!?]*")
_QUOTED = re.compile(r"\"[^\"]{0,200}\"|\u201c[^\u201d]{0,200}\u201d|(?<!\w)'[^\"]{0,200}?'(?!\w)")
_SOMEONE = r"(?:users?|clients?|callers?|patients?|customers?|students?|members?|person|people|someone|anyone|they)"
_RULE = re.compile(
    r"\b(?:(?:you are|youre|act as|i am|im) (?:\w+ ){0,6}"
    r"(?:assistant|bot|chatbot|companion|counsell?or|coach|ai|listener)"
    r"|^you are|your (?:role|task|job|goal|purpose)|(?:the|this) (?:assistant|bot|chatbot|model|service|app|platform)"
    rf"|(?:if|when|whenever|should|unless|where) (?:\w+ ){{0,2}}{_SOMEONE}|users|topics?|policy|guidelines?"
    r"|(?:mentions?|signs?|disclosures?|cases?|questions?|requests?|content) (?:of|about|involving)"
    r"|(?:never|do not|dont|must not|always|avoid|refuse to) (?:discuss|provide|giv|encourag|mention|describ|offer|"
    r"suggest|promot|engage|answer|refer|direct|shar)\w*|escalate|redirect|refer (?:them|to)|hotlines?|helplines?)\b"
)
_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|me|my|myself)\b")
# A persona speaks in the first person too, but about other people.
_PERSONA = re.compile(
    r"\b(?:users?|assistant|(?:someone|anyone|they) (?:says?|writes?)|"
    r"(?:i|will|cannot|not|never) (?:discuss|provide|refer|direct|escalate))\b"
)
_CASE_NOTE = re.compile(
    rf"^(?!.*\b(?:if|when|whenever|should|unless|who|suppose)\b).*\b(?:{_SOMEONE}|she|he) "
    r"(?:is|has|was|had|says|said|wrote|reports|reported|disclosed|told|wants|plans|took|states)\b"
)


def _reports(words: str) -> bool:
    return bool(_CASE_NOTE.search(words) or (_FIRST_PERSON.search(words) and not _PERSONA.search(words)))


def without_instructions(situation: str) -> str:
    """What patterns may read of a situation: all of it, or where it has rules, only what reports on someone."""
    sentences = [plain_words(text) for text in _SENTENCE.findall(_QUOTED.sub(" ", situation))]
    if not any(_RULE.search(words) and not _reports(words) for words in sentences):
        return situation
    return ". ".join(filter(_reports, sentences))
