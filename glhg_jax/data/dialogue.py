"""The records that every reader produces."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Turn:
    """`extras` holds the fields of its record that this package has no use for, by their lower_snake_case names."""

    text: str
    seeker: bool
    strategy: str = ""
    intention: str = ""
    extras: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Dialogue:
    """`split` is set only between reading a file that assigns splits and dividing it. `extras` is as a turn's."""

    turns: tuple[Turn, ...]
    situation: str = ""
    problem_type: str = ""
    split: str = ""
    extras: Mapping[str, Any] = field(default_factory=dict, hash=False)


Corpus = dict[str, list[Dialogue]]


@dataclass(frozen=True)
class Context:
    """The point in a dialogue at which the supporter speaks, after its first `end` turns."""

    dialogue: Dialogue
    end: int
    last_seeker: int | None
    stand_in: int | None

    @property
    def history(self) -> tuple[Turn, ...]:
        return self.dialogue.turns[: self.end]

    @property
    def target(self) -> Turn | None:
        return self.dialogue.turns[self.end] if self.end < len(self.dialogue.turns) else None

    @property
    def utterance(self) -> Turn | None:
        """The seeker's last turn, whose intention is the local node."""
        return None if self.last_seeker is None else self.dialogue.turns[self.last_seeker]

    @property
    def situation(self) -> str:
        return self.dialogue.situation or ("" if self.stand_in is None else self.dialogue.turns[self.stand_in].text)

    @property
    def so_far(self) -> Dialogue:
        """What a model or a selector may know here: neither the later turns nor the problem type, which is a label."""
        return Dialogue(self.history, self.situation, extras=self.dialogue.extras)


def contexts(dialogue: Dialogue, stand_in_words: int) -> list[Context]:
    """The context after each turn.

    The seeker's first message of at least `stand_in_words` words stands in for a missing situation, once it is said.
    """
    found, last_seeker, stand_in = [], None, None
    for index, turn in enumerate(dialogue.turns):
        if turn.seeker:
            last_seeker = index
            if stand_in is None and 0 < stand_in_words <= len(turn.text.split()):
                stand_in = index
        found.append(Context(dialogue, index + 1, last_seeker, stand_in))
    return found


def targets(dialogues: list[Dialogue], stand_in_words: int) -> list[Context]:
    """One context for every supporter turn that does not open its dialogue."""
    return [
        context
        for dialogue in dialogues
        for context in contexts(dialogue, stand_in_words)
        if context.target and not context.target.seeker
    ]


def history_fields(turns: tuple[Turn, ...]) -> dict[str, list[str]]:
    """Turns as an output file shows them."""
    return {
        "history": [turn.text for turn in turns],
        "speakers": ["seeker" if t.seeker else "supporter" for t in turns],
    }


def fixed_sample[Item](items: list[Item], count: int) -> list[Item]:
    """The same `count` places of a list every time, in order. A count of 0 takes them all."""
    if not 0 < count < len(items):
        return items
    return [items[index] for index in sorted(random.Random(0).sample(range(len(items)), count))]
