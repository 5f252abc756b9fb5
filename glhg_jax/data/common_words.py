"""What a shareable file may hold of a corpus: only words that many dialogues use, and no name or number."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.splits import fingerprint

_FEWEST, _ONE_IN = 5, 200
# Scripts that put no spaces between words. Each of their characters counts as a word.
UNSPACED = "\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_LONGEST_WORD, _MOST_DIGITS = 30, 2


def distinct(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    return list({fingerprint(dialogue): dialogue for dialogue in dialogues}.values())


def widespread(uses: Sequence[Iterable[str]]) -> frozenset[str]:
    """Of what each dialogue `uses`, that which is in at least five, and in one in 200."""
    counts = Counter(item for items in uses for item in set(items))
    return frozenset(item for item, count in counts.items() if count >= max(_FEWEST, len(uses) / _ONE_IN))


def texts_of(dialogue: Dialogue) -> list[str]:
    return [dialogue.situation, *(turn.text for turn in dialogue.turns)]


def _is_ordinary(word: str) -> bool:
    """One person may have many dialogues, so a word counts only where it is not written as a name is."""
    plain = word == word.lower() or len(word) == 1
    return plain and len(word) <= _LONGEST_WORD and sum(map(str.isdigit, word)) <= _MOST_DIGITS


class CommonWords:
    def __init__(self, dialogues: Sequence[Dialogue]) -> None:
        said = (set(_WORD.findall(" ".join(texts_of(dialogue)))) for dialogue in distinct(dialogues))
        self._words = widespread([[word.lower() for word in words if _is_ordinary(word)] for words in said])

    def cover(self, text: str) -> bool:
        """Whether all words of a lower-case text are common."""
        return self._words.issuperset(_WORD.findall(text))
