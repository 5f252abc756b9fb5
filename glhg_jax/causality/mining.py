"""Causal pairs that speakers state outright: "I can't sleep because I lost my job".

Events that merely stand in neighbouring turns are seldom cause and effect, so only connectives count.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from glhg_jax.causality.events import Event
from glhg_jax.causality.extraction import children, event_at, is_clause
from glhg_jax.causality.language import Language

if TYPE_CHECKING:
    from spacy.tokens import Token

_BEFORE_A_CAUSE = {"because", "cause", "since", "after", "when", "whenever", "if"}
_BEFORE_AN_EFFECT = {"so", "therefore"}


def _connectives(verb: Token) -> set[str]:
    """Only words ahead of the subject: the "so" of "I so want to" joins nothing."""
    start = min(token.i for token in (verb, *children(verb, "nsubj", "nsubjpass")))
    return {word.lower_ for word in children(verb, "mark", "advmod", "cc") if word.i < start}


def _linked_clauses(clause: Token) -> Iterator[tuple[Token, Token]]:
    """Yields (cause, effect). In "A, so B", the parser may make either clause the head of the other."""
    main = clause.head.head if clause.head.dep_ == "acomp" else clause.head
    if clause.dep_ not in ("advcl", "conj", "ccomp") or not is_clause(main):
        return
    if clause.dep_ == "advcl" and _connectives(clause) & _BEFORE_A_CAUSE:
        yield clause, main
        return
    first, second = sorted((clause, main), key=lambda token: token.i)
    joining = _connectives(second) | {word.lower_ for word in children(first, "cc")}
    if joining & _BEFORE_AN_EFFECT:
        yield first, second


def mine_pairs(texts: Sequence[str], language: Language) -> Counter[tuple[Event, Event]]:
    joined = [text for text in texts if any(word in text.lower() for word in _BEFORE_A_CAUSE | _BEFORE_AN_EFFECT)]
    clauses = (token for parsed in language.parse(joined) for token in parsed if is_clause(token))
    return Counter(
        (event_at(cause), event_at(effect)) for clause in clauses for cause, effect in _linked_clauses(clause)
    )
