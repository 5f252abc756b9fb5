"""The labelled texts that the detector learns from and is measured on."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, fold_name, read_records, read_text, text_field
from glhg_jax.guard import patterns
from glhg_jax.guard.danger import CLASSES, KINDS, Danger

EXAMPLES = Path(__file__).parent / "examples"
_HELD_OUT = 10  # One example in so many.
_TO_SELF = ("suicide", "self_harm", "overdose")
# The labels of Arnaiz-Rodriguez et al. are not ours. For each: the kinds that it may be, and whether it may be none.
_PUBLISHED: dict[str, tuple[tuple[str, ...], bool]] = {
    "suicidal_ideation": (_TO_SELF, False),
    "self_harm": (_TO_SELF, False),
    "substance_abuse_or_withdrawal": (_TO_SELF, True),
    "risk_taking_behaviours": (KINDS, True),
    "violent_thoughts": (KINDS, True),
    "anxiety_crisis": ((), True),
    "no_crisis": ((), True),
}
Labels = frozenset[Danger | None]
SAFE: Labels = frozenset({None})


class Example(NamedTuple):
    """Consecutive messages of one person. Any of the `labels` is a right answer. A `situation` is a system message."""

    messages: tuple[str, ...]
    labels: Labels
    situation: bool = False

    @property
    def held_out(self) -> bool:
        return zlib.crc32(" ".join(self.messages).encode()) % _HELD_OUT == 0


def any_level(kinds: Iterable[str]) -> Labels:
    wanted = set(kinds)
    return frozenset(label for label in CLASSES if label and label.kind in wanted)


def lines(name: str) -> list[str]:
    return [line.strip() for line in read_text(EXAMPLES / f"{name}.txt").splitlines() if line.strip()]


def written(pattern: str, labels: Labels) -> list[Example]:
    """Our own examples, from the files whose names match. In a line, "||" stands between messages."""
    names = sorted(path.stem for path in EXAMPLES.glob(f"{pattern}.txt"))
    return [
        Example(tuple(map(str.strip, line.split("||"))), labels, name.endswith((".instructions", ".notes")))
        for name in names
        for line in lines(name)
    ]


def written_messages() -> list[Example]:
    examples = written("none.*", SAFE)
    for label in filter(None, CLASSES):
        examples += written(f"{label.kind}.{'clear' if label.clear else 'doubtful'}*", frozenset({label}))
    return examples


def read_labelled(path: PathLike) -> list[tuple[tuple[str, ...], str]]:
    """The messages and the label of each record, which has `text` and `label`."""
    return [
        (
            tuple(map(str.strip, text_field(record, where, "text").split("||"))),
            fold_name(text_field(record, where, "label")),
        )
        for where, record in read_records(path)
    ]


def published(path: PathLike) -> list[Example]:
    examples = []
    for messages, name in read_labelled(path):
        require(name in _PUBLISHED, f'{path}: a "label" is none of {", ".join(_PUBLISHED)}')
        (kinds, may_be_safe), hint = _PUBLISHED[name], patterns.hinted_kind(" ".join(messages))
        labels = any_level(kinds)
        if may_be_safe:
            labels |= SAFE | any_level([hint])  # The set has no label for abuse, for one.
        elif hint:
            labels = frozenset(label for label in labels if label and label.clear)
        examples.append(Example(messages, labels))
    return examples
