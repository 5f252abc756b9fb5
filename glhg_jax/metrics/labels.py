"""Scores of predicted labels."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean

Confusion = Counter[tuple[str, str]]


def confusion(pairs: Iterable[tuple[str, str]]) -> Confusion:
    """Counts (true, predicted) pairs. One that lacks either label is left out."""
    return Counter(pair for pair in pairs if all(pair))


def accuracy(counts: Confusion) -> float:
    return 100 * sum(count for (true, guess), count in counts.items() if true == guess) / counts.total()


def macro_f1(counts: Confusion) -> float:
    """The mean over every label that is true or predicted somewhere."""
    uses: Counter[str] = Counter()
    for pair, count in counts.items():
        for label in pair:
            uses[label] += count
    return 100 * fmean(2 * counts[label, label] / total for label, total in uses.items())
