"""From a dependency parse to events. The labels are those of spaCy's English pipelines."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from glhg_jax.causality.events import Event, Mention

if TYPE_CHECKING:
    from spacy.tokens import Token

_CLAUSES = {"ROOT", "conj", "advcl", "ccomp", "xcomp", "relcl", "acl", "pcomp", "csubj", "parataxis"}
_LINKING = {"be", "feel", "get", "become", "seem", "sound", "look", "stay"}
# Catenative verbs, whose complement is the event: "try to sleep" is sleeping, and "stop smoking" is not smoking.
_REVERSING = {"stop", "quit", "avoid", "fail", "refuse", "unable"}
_CATENATIVE = _REVERSING | {"want", "need", "try", "have", "go", "get", "start", "begin", "keep", "continue", "decide"}
_CATENATIVE |= {"like", "seem", "plan", "hope", "manage", "ought", "able", "consider"}
_NEGATIONS = {"not", "never", "no", "nothing", "nobody", "hardly", "barely", "neither"}
_PARTICLES = {"up", "down", "out", "off", "back", "away"}
_EMPTY_ADVERBS = {"lately", "recently", "actually", "maybe", "probably", "definitely", "pretty", "totally", "right"}
_EMPTY_NOUNS = {"thing", "lot", "bit", "one", "today", "way", "kind"}


def children(token: Token, *labels: str) -> list[Token]:
    return [child for child in token.children if child.dep_ in labels]


def _lemma(token: Token) -> str:
    return "be" if token.lower_ == "m" else token.lemma_.lower()  # spaCy splits "im" in two, but misses the "am".


def _noun_phrase(tokens: Iterable[Token]) -> str:
    """The first noun with content, and the word that qualifies it: "bad grade"."""
    for noun in tokens:
        if _lemma(noun) in _EMPTY_NOUNS:  # "A lot of stress" is stress.
            return _noun_phrase(
                word for preposition in children(noun, "prep") for word in children(preposition, "pobj")
            )
        if noun.pos_ in ("NOUN", "PROPN", "ADJ", "VERB") and noun.is_alpha:
            qualifiers = [word for word in children(noun, "amod", "compound") if word.is_alpha and not word.is_stop]
            return " ".join([*(word.lower_ for word in qualifiers[-1:]), _lemma(noun)])
    return ""


def _state(verb: Token) -> Token | None:
    """The adjective of "am tired" or "feel tired"."""
    comparatives = [word for word in children(verb, "advmod") if word.lower_ in ("better", "worse")]
    return next(iter(children(verb, "acomp") + comparatives), None) if _lemma(verb) in _LINKING else None


def _predicate(verb: Token) -> str:
    state = _state(verb)
    core = verb if state is None else state
    particles = [
        word.lower_ for word in children(core, "prt", "advmod") if word.dep_ == "prt" or word.lower_ in _PARTICLES
    ]
    # The parser reads "am stressed" as a passive or as an adjective, almost at random: both give "be stressed".
    stative = state is not None or verb.pos_ == "ADJ" or children(verb, "auxpass")
    stative = stative or (
        verb.dep_ == "ROOT" and verb.i == 0 and verb.lower_.endswith("ed") and not children(verb, "dobj")
    )
    return " ".join([f"be {core.lower_}" if stative else _lemma(verb), *particles[:1]])


def _modifier(verb: Token) -> str:
    """The first prepositional phrase with content ("to store"), or else the first such adverb ("hard")."""
    state = _state(verb)
    for preposition in children(verb, "prep", "dative") + ([] if state is None else children(state, "prep")):
        if (
            preposition.is_alpha
            and preposition.lower_ != "because"
            and (noun := _noun_phrase(children(preposition, "pobj")))
        ):
            return f"{preposition.lower_} {noun.split()[-1]}"
    adverbs = [word for word in children(verb, "advmod", "oprd", "acomp") if state is None or word.i != state.i]
    empty = _EMPTY_ADVERBS | _NEGATIONS | _PARTICLES
    return next(
        (word.lower_ for word in adverbs if word.is_alpha and not word.is_stop and word.lower_ not in empty), ""
    )


def _complement(verb: Token) -> Token | None:
    state = _state(verb)
    core = verb if state is None else state
    return next(iter(children(core, "xcomp")), None) if _lemma(core) in _CATENATIVE else None


def _governor(verb: Token) -> Token | None:
    """The catenative verb whose complement this is, if any."""
    above = verb.head.head if verb.head.dep_ == "acomp" else verb.head
    complement = _complement(above)
    return above if complement is not None and complement.i == verb.i else None


def _negated(verb: Token) -> bool:
    """Counts "not", "no friends" and a governor's negation or reversal, so "can't stop crying" is crying."""
    arguments = children(verb, "dobj", "attr", "nsubj", "acomp")
    markers = [*children(verb, "neg", "advmod"), *arguments]
    markers += [word for argument in arguments for word in children(argument, "det", "neg")]
    suggests = any(word.lower_ == "why" for word in verb.lefts) and _person(verb) in ("", "you")  # "Why not rest?"
    denied = not suggests and any(word.dep_ == "neg" or word.lower_ in _NEGATIONS for word in markers)
    if (governor := _governor(verb)) is not None:
        return denied ^ _negated(governor) ^ (_lemma(verb.head) in _REVERSING)
    # One "don't" covers both verbs of "don't eat or sleep".
    if verb.dep_ == "conj" and any(word.lower_ in ("or", "nor") for word in children(verb.head, "cc")):
        return denied or (not children(verb, "nsubj", "aux") and _negated(verb.head))
    return denied


def _person(verb: Token) -> str:
    return next((word.lower_ for word in children(verb, "nsubj", "nsubjpass")), "")


def _is_advice(verb: Token) -> bool:
    """An imperative, or "you should" and its like."""
    while (governor := _governor(verb)) is not None:
        if _lemma(governor) in ("need", "have", "ought") and _person(governor) == "you":
            return True
        verb = governor
    auxiliaries = {word.lower_ for word in children(verb, "aux")}
    if person := _person(verb):
        return person == "you" and bool(auxiliaries & {"should", "must"})
    if verb.dep_ == "conj" and not auxiliaries:
        return _is_advice(verb.head)
    return verb.dep_ in ("ROOT", "conj", "ccomp") and verb.tag_ == "VB" and auxiliaries <= {"do"}


def event_at(verb: Token) -> Event:
    """The event of the clause that `verb` heads."""
    while (complement := _complement(verb)) is not None:
        verb = complement
    subject = _noun_phrase(children(verb, "nsubj", "nsubjpass"))
    return Event(
        _predicate(verb), subject, _noun_phrase(children(verb, "dobj", "attr")), _modifier(verb), _negated(verb)
    )


def is_clause(token: Token) -> bool:
    return token.pos_ in ("VERB", "AUX") and token.dep_ in _CLAUSES and _lemma(token).isalpha()


def mentions(tokens: Iterable[Token]) -> list[Mention]:
    """A text's non-trivial events, in order."""
    found = []
    for verb in tokens:
        if is_clause(verb) and _complement(verb) is None and not (event := event_at(verb)).trivial:
            advice = event.negated and _is_advice(verb)
            found.append(Mention(event._replace(negated=False), True) if advice else Mention(event))
    return list(dict.fromkeys(found))


def verbless_event(root: Token) -> Event:
    """What a bare noun or adjective in a table stands for: "headache", "lonely"."""
    predicate = _predicate(root) if root.pos_ == "ADJ" else _noun_phrase([root])
    negated = any(word.lower_ in _NEGATIONS for word in root.children)
    return Event(predicate, modifier=_modifier(root), negated=negated)
