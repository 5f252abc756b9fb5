"""BLEU, ROUGE-L, Distinct and length, computed as the published ESConv numbers are."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from glhg_jax.base.text import APOSTROPHES
from glhg_jax.data.common_words import UNSPACED

Words = Sequence[str]
Splitter = Callable[[str], list[str]]
ROUGE_BETA = 1.2
_CURLY = re.compile(f"[{APOSTROPHES.replace('`', '')}]")  # To NLTK a backtick is a quotation mark.
_CHARACTER = re.compile(f"[{UNSPACED}]")


@cache
def _splitters() -> tuple[Any, Any]:
    """NLTK is slow to import, and replying seldom needs it. An untrained sentence splitter needs no downloaded data."""
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    return PunktSentenceTokenizer().tokenize, NLTKWordTokenizer().tokenize


def words(text: str) -> list[str]:
    """In lower case. In a script without spaces, such as Chinese, each character is a word."""
    sentences, words_of = _splitters()
    text = _CHARACTER.sub(r" \g<0> ", _CURLY.sub("'", " ".join(unicodedata.normalize("NFC", text).lower().split())))
    return [word for sentence in sentences(text) for word in words_of(sentence)]


def ngrams(sequence: Words, order: int) -> list[tuple[str, ...]]:
    return list(zip(*(sequence[start:] for start in range(order)), strict=False))


def tally(reply: Words, reference: Words) -> list[float]:
    """An example's sufficient statistics: summed over any examples, they give those examples' `overlap_metrics`.

    In order: matched 1- to 4-grams, the reply's 1- to 4-grams, the two lengths, ROUGE-L, and 1 to count the example.
    """
    grams = [(Counter(ngrams(reply, order)), Counter(ngrams(reference, order))) for order in range(1, 5)]
    matched = [(ours & theirs).total() for ours, theirs in grams]
    proposed = [max(1, ours.total()) for ours, _ in grams]
    return [*matched, *proposed, len(reply), len(reference), rouge_l(reply, reference), 1]


def overlap_metrics(counts: Sequence[float]) -> dict[str, float]:
    """Corpus-level BLEU as NLTK's with smoothing 3, where the k-th order with no match counts 1 / 2^k matches."""
    matched, proposed, (length, reference_length, rouge, examples) = counts[:4], counts[4:8], counts[8:]
    brevity = math.exp(min(0.0, 1 - reference_length / length)) if matched[0] else 0.0
    scores, log_precision, unmatched = {}, 0.0, 0
    for order in range(1, 5):
        unmatched += not matched[order - 1]
        log_precision += math.log((matched[order - 1] or 0.5**unmatched) / proposed[order - 1])
        scores[f"bleu_{order}"] = 100 * brevity * math.exp(log_precision / order)
    return scores | {"rouge_l": 100 * rouge / examples, "length": length / examples}


def longest_common_subsequence(first: Words, second: Words) -> int:
    """Bit-parallel: bit i of `row` is clear where the dynamic program's row increases at word i of `first`."""
    places: dict[str, int] = {}
    for index, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << index
    row = full = (1 << len(first)) - 1
    for word in second:
        matches = row & places.get(word, 0)
        row = ((row + matches) | (row - matches)) & full
    return len(first) - row.bit_count()


def f_score(common: int, reply_length: int, reference_length: int, beta: float) -> float:
    if not common:
        return 0.0
    precision, recall = common / reply_length, common / reference_length
    return (1 + beta**2) * precision * recall / (recall + beta**2 * precision)


def rouge_l(reply: Words, reference: Words, beta: float = ROUGE_BETA) -> float:
    return f_score(longest_common_subsequence(reply, reference), len(reply), len(reference), beta)


def distinct(replies: Sequence[Words], order: int, *, skip_last: bool) -> float:
    """The share of n-grams that are distinct. The published scorer leaves out each reply's last one."""
    grams = [gram for reply in replies for gram in ngrams(reply[: len(reply) - skip_last], order)]
    return len(set(grams)) / len(grams) if grams else 0.0


def diversity_metrics(replies: Sequence[Words]) -> dict[str, float]:
    kinds = {"": True, "_textbook": False}
    return {f"distinct_{n}{kind}": 100 * distinct(replies, n, skip_last=kinds[kind]) for kind in kinds for n in (1, 2)}


def text_metrics(
    reply_texts: Sequence[str], reference_texts: Sequence[str], split: Splitter = words
) -> dict[str, float]:
    """Every score is multiplied by 100, except `length`, the mean number of words in a reply."""
    replies, references = list(map(split, reply_texts)), list(map(split, reference_texts))
    counts = [sum(column) for column in zip(*map(tally, replies, references, strict=True), strict=True)]
    return overlap_metrics(counts) | diversity_metrics(replies)
