"""What decoding hands to selection."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Candidate:
    """A possible reply. `log_prob` is the natural log of its probability, summed over its `length` tokens."""

    text: str
    log_prob: float
    length: int
    strategy: str = ""
