"""Cuts and joins messages into the passages that the detector reads."""

from collections.abc import Sequence

Passage = tuple[int, ...]
LONGEST = 62  # In tokens.
CONTEXT_MESSAGES = 4
# Ends every passage of a situation, since only there can talk of danger be an operator's instruction. It is BERT's
# [unused0], which no text gives.
SITUATION: Passage = (1,)
_OVERLAP = 18  # A sentence of this many tokens is whole in some window, wherever it stands.


def windows(tokens: Passage, mark: Passage = ()) -> list[Passage]:
    """Overlapping passages that cover a message, each with `mark` after it. The last one ends with the message."""
    size = LONGEST - len(mark)
    last = max(0, len(tokens) - size)
    return [tokens[start : start + size] + mark for start in (*range(0, last, size - _OVERLAP), last)]


def joined(messages: Sequence[Passage], separator: int) -> Passage:
    """Messages as one passage. The longest are shortened to fit: the newest keeps its start, the others their ends."""
    room = LONGEST - len(messages) + 1
    share = max(most for most in range(room + 1) if sum(min(len(message), most) for message in messages) <= room)
    earlier = (token for message in messages[:-1] for token in (*message[-share:], separator))
    return (*earlier, *messages[-1][:share])
