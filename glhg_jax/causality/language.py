"""The spaCy pipeline: events from texts and from a table's phrases, and pretrained word vectors."""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.text import straight_apostrophes
from glhg_jax.causality import extraction
from glhg_jax.causality.events import Event, Mention
from glhg_jax.config import SPACY_MODEL

if TYPE_CHECKING:
    from spacy.tokens import Doc

MAX_CHARACTERS = 2000  # Of a longer text only the end is parsed, which bounds a turn's time and memory.
_BATCH_CHARACTERS = 16_000

_PLACEHOLDERS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"\b(person ?[xyz]|[xy]) ?'s\b", "his"),
        (r"^(person ?[xyz]|[xy])\b", "he"),
        (r"\b(person ?[xyz]|[xy])\b(?!-)", "him"),
        (r"(\b(the|an?|his|another|every|some) )?_{2,}", "something"),
    ]
]


def _tidy(text: str) -> str:
    return " ".join(straight_apostrophes(text[-MAX_CHARACTERS:]).split())


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    """The parser's memory grows with the characters that it takes at once."""
    batch: list[str] = []
    size = 0
    for text in texts:
        if size + len(text) > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += len(text) + 1
    if batch:
        yield batch


def _plain_english(phrase: str) -> str:
    """A table's phrase without ATOMIC's placeholders, which the parser takes for names."""
    phrase = _tidy(phrase).lower().strip(" .")
    for pattern, replacement in _PLACEHOLDERS:
        phrase = pattern.sub(replacement, phrase)
    return phrase


def _unit(vectors: Float[np.ndarray, "words pretrained"]) -> Float[np.ndarray, "words pretrained"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def _main_event(phrase: Doc) -> Event | None:
    events = (extraction.event_at(token) for token in phrase if extraction.is_clause(token))
    return next((event for event in events if not event.trivial), None)


class Language:
    def __init__(self, name: str) -> None:
        try:
            import spacy
        except ImportError:
            raise UserError(
                f'event causality needs spaCy: run pip install ".[rerank]" in the glhg_jax folder, '
                f"then python -m spacy download {SPACY_MODEL}"
            ) from None
        try:
            self._pipeline = spacy.load(Path(name).expanduser() if name.startswith("~") else name, exclude=["ner"])
        except (OSError, ValueError) as error:
            raise UserError(
                f'cannot load the spaCy model "{name}": run python -m spacy download {SPACY_MODEL}, '
                f"or give a model's folder ({first_line(error)})"
            ) from None
        self._vectors = self._pipeline.vocab.vectors
        usable = self._pipeline.lang == "en" and self._pipeline.has_pipe("parser") and self._vectors.size
        require(usable, f'the spaCy model "{name}" lacks an English parser or word vectors; use {SPACY_MODEL}')

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the word vectors. An RFTM is only valid on the set that it was trained on."""
        return hashlib.sha256(self._vectors.data.tobytes()).hexdigest()[:16]

    @functools.cached_property
    def _mean(self) -> Float[np.ndarray, " pretrained"]:
        return _unit(self._vectors.data).mean(axis=0)

    def standardise(self, vectors: Float[np.ndarray, "words pretrained"]) -> Float[np.ndarray, "words pretrained"]:
        """Mean-centred, with unit length. Zero vectors stay zero."""
        return _unit(_unit(vectors) - self._mean) * vectors.any(axis=-1, keepdims=True)

    def principal_axes(self) -> Float[np.ndarray, "pretrained axes"]:
        """The principal components of the standardised word vectors, the largest first."""
        vectors = self.standardise(self._vectors.data)
        return np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, ::-1]

    def vectors(self, words: Sequence[str]) -> Float[np.ndarray, "words pretrained"]:
        """A word that the model lacks gets zeros."""
        rows = np.asarray(self._vectors.find(keys=list(words)), dtype=np.int64)
        return self._vectors.data[rows] * (rows >= 0)[:, None]

    def parse(self, texts: Sequence[str]) -> Iterator[Doc]:
        batches = _batches(map(_tidy, texts))
        documents = (document for batch in batches for document in self._pipeline.pipe(batch, batch_size=len(batch)))
        return iter(tqdm(documents, "parsing", len(texts), leave=False, delay=2, disable=None))

    def mentions(self, texts: Iterable[str]) -> dict[str, list[Mention]]:
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, map(extraction.mentions, self.parse(distinct)), strict=True))

    def phrase_events(self, phrases: Iterable[str]) -> dict[str, Event]:
        """The one event that each of a table's phrases names. Phrases that name none are left out."""
        plain = {phrase: _plain_english(phrase) for phrase in phrases}
        texts = sorted(set(plain.values()) - {""})
        events: dict[str, Event | None] = {}
        doubtful = []
        for text, parsed in zip(texts, self.parse(texts), strict=True):
            root = next(parsed.sents).root
            verbless = not any(map(extraction.is_clause, parsed))
            events[text] = extraction.verbless_event(root) if verbless else _main_event(parsed)
            if verbless and root.pos_ != "ADJ" and len(parsed) > 1 and parsed[0].pos_ not in ("ADJ", "DET", "PRON"):
                doubtful.append(text)
        # With no subject, "place order" reads as a noun.
        for text, parsed in zip(doubtful, self.parse([f"they {text}" for text in doubtful]), strict=True):
            events[text] = _main_event(parsed) or events[text]
        found = {phrase: events.get(text) for phrase, text in plain.items()}
        return {phrase: event for phrase, event in found.items() if event and event.predicate and not event.trivial}

    def triple_events(self, triples: Sequence[tuple[str, str, str]]) -> list[Event]:
        """Events from (subject, verb, object). The roles are given, so the words need only lemmatising."""
        events = []
        for triple, parsed in zip(triples, self.parse([" ".join(triple) for triple in triples]), strict=True):
            starts = list(accumulate((len(part) + 1 for part in triple), initial=0))
            subject, verb, thing = (
                " ".join(token.lemma_.lower() for token in parsed if start <= token.idx < end)
                for start, end in pairwise(starts)
            )
            events.append(Event(verb, subject, thing))
        return events


@functools.cache
def load_language(name: str) -> Language:
    return Language(name)
