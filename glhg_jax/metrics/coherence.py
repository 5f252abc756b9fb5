"""PMI, NIST and vector extrema, the measures of the event-causality paper (Tanaka et al. 2019)."""

import functools
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

import numpy as np
from jaxtyping import Float
from nltk.translate.nist_score import corpus_nist
from scipy import sparse

from glhg_jax.metrics.text import words

WordVectors = Callable[[Sequence[str]], Float[np.ndarray, "words width"]]
PMI_TURNS = 128  # Only a history's newest turns count, so that the work is linear in a dialogue's length.


def _unpunctuated(text: str) -> list[str]:
    return [word for word in words(text) if any(map(str.isalnum, word))]


def _presence(rows: Iterable[Iterable[int]], columns: int) -> sparse.csr_array:
    """A binary matrix with a one at each row's word ids."""
    ids = [np.unique(np.fromiter(row, np.int64)) for row in rows]
    starts = np.cumsum([0, *map(len, ids)])
    return sparse.csr_array((np.ones(starts[-1]), np.concatenate(ids), starts), (len(ids), columns))


def pmi(
    histories: Sequence[Sequence[str]], replies: Sequence[str], corpus: Sequence[tuple[Sequence[str], str]]
) -> float:
    """The mean over a reply's words of the highest PMI with a word of the history, in bits, averaged over replies.

    A word counts once for each (history, reply) of the corpus that has it. PMI is at least 0, as for an unseen word.
    """
    if not corpus:
        return 0.0
    histories = [history[-PMI_TURNS:] for history in histories]
    corpus = [(history[-PMI_TURNS:], reply) for history, reply in corpus]
    tokenize = functools.cache(_unpunctuated)  # A turn recurs in every later history of its dialogue.
    texts = {text for history, reply in corpus for text in (*history, reply)}
    known = {word for text in texts for word in tokenize(text)}
    index = {word: place for place, word in enumerate(known)}

    def ids(texts: Iterable[str]) -> list[int]:
        return [index[word] for text in texts for word in tokenize(text) if word in index]

    said = _presence((ids(history) for history, _ in corpus), len(index))
    replied = _presence([ids([reply]) for _, reply in corpus], len(index))
    together = (replied.T @ said).tocoo()
    chance = replied.sum(axis=0)[together.row] * said.sum(axis=0)[together.col] / len(corpus)
    together.data = np.log2(together.data / chance)
    table = together.tocsr()

    def score(history: Sequence[str], reply: str) -> float:
        best = table[ids([reply])][:, sorted(set(ids(history)))].toarray().max(axis=1, initial=0)
        return float(best.sum()) / max(len(tokenize(reply)), 1)

    return fmean(score(history, reply) for history, reply in zip(histories, replies, strict=True))


def nist(replies: Sequence[str], references: Sequence[str]) -> float:
    """Corpus-level NIST up to 5-grams."""
    hypotheses, nested = [words(text) for text in replies], [[words(text)] for text in references]
    order = min(5, max(map(len, hypotheses)))  # NLTK divides by the number of n-grams of each order.
    return corpus_nist(nested, hypotheses, order) if order and any(only for (only,) in nested) else 0.0


def _extrema(text: str, vectors: WordVectors) -> Float[np.ndarray, " width"]:
    rows = vectors(_unpunctuated(text))
    highest, lowest = rows.max(axis=0, initial=0), rows.min(axis=0, initial=0)
    sentence = np.where(highest > -lowest, highest, lowest)
    return sentence / (np.linalg.norm(sentence) or 1)


def vector_extrema(replies: Sequence[str], references: Sequence[str], vectors: WordVectors) -> float:
    """The mean cosine of sentence vectors that take, in each dimension, the words' value farthest from zero."""
    pairs = zip(replies, references, strict=True)
    return fmean(float(_extrema(reply, vectors) @ _extrema(reference, vectors)) for reply, reference in pairs)
