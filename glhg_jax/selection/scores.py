"""A candidate's score: its likelihood or its consensus, raised by a causal link. Scores are logarithms, at most 0."""

import math
from collections import Counter
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from itertools import accumulate, combinations_with_replacement

from glhg_jax.config import SelectionConfig
from glhg_jax.data.candidates import Candidate
from glhg_jax.metrics.text import ROUGE_BETA, f_score, longest_common_subsequence, words
from glhg_jax.selection.phrases import echo_shares, stock_shares

_LOWEST = -1e9  # For an impossible or an empty reply: JSON cannot hold minus infinity.


def likelihood(candidates: Sequence[Candidate]) -> list[float]:
    """Log-probability per token, but never above that of an earlier candidate.

    A generator may order its list by a length penalty of its own. Without a link, that order must stand.
    """
    per_token = (max(_LOWEST, candidate.log_prob / max(candidate.length, 1)) for candidate in candidates)
    return list(accumulate(per_token, min, initial=0.0))[1:]


def consensus(candidates: Sequence[Candidate], beta: float = 1) -> list[float]:
    """Minimum Bayes risk: the log of each candidate's mean ROUGE-L F-score with all candidates, itself included."""
    counts = Counter(candidate.text for candidate in candidates)
    tokens = {text: words(text) for text in counts}
    gains: dict[str, list[float]] = {text: [] for text in counts}
    for first, second in combinations_with_replacement(counts, 2):
        common = longest_common_subsequence(tokens[first], tokens[second])
        for reply, other in {first: second, second: first}.items():  # Both orders, or one if the texts are the same.
            gains[reply].append(f_score(common, len(tokens[reply]), len(tokens[other]), beta) * counts[other])
    means = (math.fsum(gains[candidate.text]) / len(candidates) for candidate in candidates)
    return [math.log(mean) if mean else _LOWEST for mean in means]


def specific(
    candidates: Sequence[Candidate], history: Sequence[str], stock: AbstractSet[str], config: SelectionConfig
) -> list[float]:
    """Consensus, minus penalties for the two things that samples agree on most easily: stock phrases and parroting.

    ROUGE-L's recall has more weight here than in plain consensus, whose replies are shorter than the references.
    """
    texts = [candidate.text for candidate in candidates]
    parts = consensus(candidates, ROUGE_BETA), stock_shares(texts, stock), echo_shares(texts, history)
    return [
        agreement - config.stock_penalty * stocked - config.echo_penalty * echoed
        for agreement, stocked, echoed in zip(*parts, strict=True)
    ]


def with_link(score: float, lift: float, strength: float, max_override: float) -> float:
    """The paper's log p / (log2 lift)^lambda, with lift at least 2 and a gain of at most `max_override`."""
    return min(score / math.log2(max(lift, 2)) ** strength, score + max_override)
