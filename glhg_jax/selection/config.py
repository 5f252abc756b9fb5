"""The settings of selection. Every command imports this module, so it imports nothing heavy."""

import math
from dataclasses import dataclass

from glhg_jax.errors import require

SPACY_MODEL = "en_core_web_md"
CAUSAL_MODES = ("exact", "embedding", "kernel")
_OF_SAMPLES = ("consensus", "specific")
METHODS = ("best", *CAUSAL_MODES, *_OF_SAMPLES, *(f"{base}+{mode}" for base in _OF_SAMPLES for mode in CAUSAL_MODES))


@dataclass(frozen=True)
class SelectionConfig:
    method: str = "best"
    reranker: str = ""  # The folder that `causality build` wrote.
    spacy_model: str = SPACY_MODEL
    stock_penalty: float = 0.7  # Specific mode: what a reply loses if all its word pairs are stock phrases.
    echo_penalty: float = 0.5  # Specific mode: what a reply loses if all of it repeats the history.
    history_turns: int = 2  # Events are taken from this many of the newest turns.
    strength: float = 0.2  # The paper's lambda.
    max_override: float = 0.5  # The most that a link may add to a score, in nats a token.
    min_lift: float = 8.0  # A link must have a higher lift to count. The paper's rule is 2.
    threshold: float = 0.8  # Embedding mode: the cosine that both ends of a stored pair must reach.
    bandwidth: float = 0.1  # Kernel mode: tau.
    prior: float = 0.1  # Kernel mode: the count that pulls thin evidence towards no link.

    def __post_init__(self) -> None:
        require(self.method in METHODS, f'select.method must be one of {", ".join(METHODS)}, not "{self.method}"')
        require(0 <= self.stock_penalty <= 100, "select.stock_penalty must be from 0 to 100")
        require(0 <= self.echo_penalty <= 100, "select.echo_penalty must be from 0 to 100")
        require(self.history_turns >= 1, "select.history_turns must be at least 1")
        require(0 <= self.strength <= 10, "select.strength must be from 0 to 10")
        require(0 <= self.max_override < math.inf, "select.max_override must be 0 or more")
        require(2 <= self.min_lift < math.inf, "select.min_lift must be at least 2")
        require(0 < self.threshold < 1, "select.threshold must be between 0 and 1")
        require(0.01 <= self.bandwidth <= 10, "select.bandwidth must be from 0.01 to 10")
        require(1e-9 <= self.prior <= 1e9, "select.prior must be from 1e-9 to 1e9")

    @property
    def needs_candidates(self) -> bool:
        return self.method != "best"

    @property
    def base(self) -> str:
        """What scores a candidate before any causal link: "consensus", "specific" or "likelihood"."""
        first = self.method.partition("+")[0]
        return first if first in _OF_SAMPLES else "likelihood"

    @property
    def causal_mode(self) -> str:
        """One of `CAUSAL_MODES`, or "" for a method that needs no re-ranker."""
        mode = self.method.rpartition("+")[2]
        return mode if mode in CAUSAL_MODES else ""
