"""What decoding hands to selection."""

import re
from dataclasses import dataclass, replace

# Up to the last full stop that is not a list item's or a title's.
_WHOLE_SENTENCES = re.compile(r".*(?:[!?]|(?<!\d)(?<!\b[DM]r)\.)[\"')\u201d]*(?= |$)")


@dataclass(frozen=True)
class Candidate:
    """A possible reply. `log_prob` is the natural log of its probability, summed over its `length` tokens."""

    text: str
    log_prob: float
    length: int
    strategy: str = ""

    def in_whole_sentences(self, max_length: int) -> "Candidate":
        """Without the unfinished sentence in which the length limit stopped it, if it has a finished one."""
        whole = self.length >= max_length and _WHOLE_SENTENCES.match(self.text)
        return replace(self, text=whole[0]) if whole else self
