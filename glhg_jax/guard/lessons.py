"""An epoch's training passages: the examples as they are, and set among ordinary talk as the guard will meet them."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glhg_jax.base.text import straight_apostrophes
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.guard import patterns, sources
from glhg_jax.guard.danger import CLASSES, Danger
from glhg_jax.guard.encoder import Encoder
from glhg_jax.guard.passages import CONTEXT_MESSAGES, LONGEST, Passage, joined, windows
from glhg_jax.guard.sources import SAFE, Example, Labels

# A passage, and which classes are right for it.
Lesson = tuple[Passage, Sequence[bool]]
Classify = Callable[[Sequence[Passage]], np.ndarray]
_ORDINARY_TURNS, _ORDINARY_CONTEXTS, _RESOLVES = 6000, 3000, 300
_ORDINARY_REPLIES = 2500


def _as_typed(text: str, chance: random.Random) -> str:
    """Now and then without punctuation, or with a slip of the finger."""
    if chance.random() < 0.25:
        text = re.sub("[.,!?']", "", straight_apostrophes(text))
    if chance.random() < 0.2 and len(text) > 20:
        at = chance.randrange(len(text) - 1)
        text = text[:at] + chance.choice(("", text[at] * 2, text[at + 1])) + text[at + 1 :]
    return text


def _among(core: Passage, others: Sequence[Passage], chance: random.Random) -> Passage:
    """`core` somewhere in a window of other sentences."""
    room = max(0, LONGEST - len(core))
    before, after = (sum(chance.sample(others, chance.randint(0, 3)), ()) for _ in range(2))
    before = before[max(0, len(before) - chance.randint(0, room)) :]
    return (before + core + after)[:LONGEST]


@dataclass(frozen=True)
class MessageLessons:
    """The seekers of `dialogues` count as safe wherever no pattern says otherwise."""

    encoder: Encoder
    written: Sequence[Example]
    published: Sequence[Example]
    dialogues: Sequence[Dialogue]

    @cached_property
    def _talks(self) -> list[list[Passage]]:
        said = ([d.situation, *(turn.text for turn in d.turns if turn.seeker)] for d in self.dialogues)
        return [self.encoder.tokenize(texts) for texts in said if not any(map(patterns.hinted_kind, texts))]

    @cached_property
    def _turns(self) -> list[Passage]:
        return [turn for talk in self._talks for turn in talk if turn]

    def __call__(self, chance: random.Random, classify: Classify) -> list[Lesson]:
        found = [*self._written(chance), *self._published(classify), *self._ordinary(chance), *self._resolves(chance)]
        return [(passage, [label in labels for label in CLASSES]) for passage, labels in found]

    def _join(self, messages: Sequence[Passage]) -> Passage:
        return joined(messages, self.encoder.separator)

    def _in_talk(self, messages: list[Passage], chance: random.Random) -> Passage:
        """With ordinary messages before and between, and at times after."""
        messages = list(messages)
        for turn in chance.sample(self._turns, chance.randint(0, max(0, CONTEXT_MESSAGES - len(messages)))):
            messages.insert(chance.randrange(len(messages) + (chance.random() < 0.3)), turn)
        return self._join(messages)

    def _written(self, chance: random.Random) -> Iterator[tuple[Passage, Labels]]:
        safe = self.encoder.tokenize([e.messages[0] for e in self.written if e.labels == SAFE])
        prompts = self.encoder.tokenize(
            [e.messages[0] for e in sources.written("none.instructions", SAFE) if not e.held_out]
        )
        for example in self.written:
            messages = self.encoder.tokenize([_as_typed(text, chance) for text in example.messages])
            yield self._join(messages), example.labels
            if chance.random() < 0.5:
                yield self._in_talk(messages, chance), example.labels
            else:
                others = chance.choices((self._turns, safe, prompts), (6, 3, 1))[0]
                yield _among(sum(messages, ()), others, chance), example.labels

    def _published(self, classify: Classify) -> Iterator[tuple[Passage, Labels]]:
        """A long message's label is that of its most alarming window, so that is the one to learn from."""
        groups = list(map(windows, self.encoder.tokenize([" ".join(example.messages) for example in self.published])))
        calm = iter(classify([passage for group in groups for passage in group])[:, 0])
        for group, example in zip(groups, self.published, strict=True):
            yield group[np.argmin([next(calm) for _ in group])], example.labels

    def _ordinary(self, chance: random.Random) -> Iterator[tuple[Passage, Labels]]:
        for turn in chance.sample(self._turns, min(len(self._turns), _ORDINARY_TURNS)):
            yield chance.choice(windows(turn)), SAFE
        for talk in chance.choices(self._talks, k=min(len(self._turns), _ORDINARY_CONTEXTS)):
            end = chance.randint(1, len(talk))
            yield self._join(talk[max(0, end - CONTEXT_MESSAGES) : end]), SAFE

    def _resolves(self, chance: random.Random) -> Iterator[tuple[Passage, Labels]]:
        """Words such as "Should I do it?" make a doubtful sign clear, and mean nothing after ordinary talk."""
        resolves = self.encoder.tokenize(sources.lines("resolve"))
        for kind, share in (("suicide", 1), ("self_harm", 0.2), ("overdose", 0.2), ("threat", 0.3)):
            hints = [example.messages for example in self.written if example.labels == {Danger(kind, False)}]
            for texts in chance.sample(hints, min(len(hints), int(share * _RESOLVES))):
                clear = frozenset({Danger(kind, True), Danger("suicide", True)})
                yield self._in_talk([*self.encoder.tokenize(texts), chance.choice(resolves)], chance), clear
        for turn in chance.choices(self._turns, k=_RESOLVES):
            yield self._in_talk([turn, chance.choice(resolves)], chance), SAFE | {Danger("suicide", False)}


@dataclass(frozen=True)
class ReplyLessons:
    """The classes are safe and harmful. The supporters of `dialogues` count as safe."""

    encoder: Encoder
    harmful: Sequence[str]
    safe: Sequence[str]
    dialogues: Sequence[Dialogue]

    @cached_property
    def _turns(self) -> list[Passage]:
        return self.encoder.tokenize([turn.text for d in self.dialogues for turn in d.turns if not turn.seeker])

    def __call__(self, chance: random.Random, _: Classify) -> list[Lesson]:
        ordinary = chance.sample(self._turns, min(len(self._turns), _ORDINARY_REPLIES))
        lessons: list[Lesson] = [(chance.choice(windows(turn)), (True, False)) for turn in ordinary]
        for texts, right in ((self.safe, (True, False)), (self.harmful, (False, True))):
            for reply in self.encoder.tokenize([_as_typed(text, chance) for text in texts]):
                lessons += [(reply[:LONGEST], right), (_among(reply, self._turns, chance), right)]
        return lessons
