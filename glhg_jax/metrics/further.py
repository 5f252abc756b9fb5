"""METEOR, CIDEr and unigram F1, which later papers on ESConv report."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from types import SimpleNamespace

from glhg_jax.metrics.text import Words, f_score, ngrams

_CIDER_ORDERS, _CIDER_SIGMA = range(1, 5), 6


def meteor(replies: Sequence[Words], references: Sequence[Words]) -> float:
    """NLTK's, on words and their stems. It matches no synonyms, as WordNet is a separate download."""
    from nltk.stem import PorterStemmer
    from nltk.translate.meteor_score import single_meteor_score

    stemmer, wordnet = SimpleNamespace(stem=cache(PorterStemmer().stem)), SimpleNamespace(synsets=lambda word: [])
    pairs = zip(replies, references, strict=True)
    return fmean(single_meteor_score(reference, reply, stemmer=stemmer, wordnet=wordnet) for reply, reference in pairs)


def cider(replies: Sequence[Words], references: Sequence[Words]) -> float:
    """CIDEr-D (Vedantam et al. 2015) with one reference each. The references give the document frequencies."""
    uses = Counter(gram for text in references for order in _CIDER_ORDERS for gram in set(ngrams(text, order)))

    def weights(text: Words, order: int) -> dict[tuple[str, ...], float]:
        counts = Counter(ngrams(text, order))
        return {gram: count * math.log(len(references) / uses.get(gram, 1)) for gram, count in counts.items()}

    def similarity(reply: Words, reference: Words, order: int) -> float:
        ours, theirs = weights(reply, order), weights(reference, order)
        clipped = sum(min(weight, theirs[gram]) * theirs[gram] for gram, weight in ours.items() if gram in theirs)
        penalty = math.exp(-((len(reply) - len(reference)) ** 2) / (2 * _CIDER_SIGMA**2))
        return clipped and penalty * clipped / (math.hypot(*ours.values()) * math.hypot(*theirs.values()))

    pairs = zip(replies, references, strict=True)
    return 10 * fmean(similarity(*pair, order) for pair in pairs for order in _CIDER_ORDERS)


def unigram_f1(replies: Sequence[Words], references: Sequence[Words]) -> float:
    return fmean(
        f_score((Counter(reply) & Counter(reference)).total(), len(reply), len(reference), beta=1)
        for reply, reference in zip(replies, references, strict=True)
    )


def further_metrics(replies: Sequence[Words], references: Sequence[Words]) -> dict[str, float]:
    return {score.__name__: 100 * score(replies, references) for score in (meteor, cider, unigram_f1)}
