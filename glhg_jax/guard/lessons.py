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
from glhg_jax.guard.passages import CONTEXT_MESSAGES, LONGEST, SITUATION, Passage, joined, windows
from glhg_jax.guard.sources import SAFE, Example, Labels

# A passage, and which classes are right for it.
Lesson = tuple[Passage, Sequence[bool]]
Classify = Callable[[Sequence[Passage]], np.ndarray]
_ORDINARY_TURNS, _ORDINARY_CONTEXTS, _RESOLVES = 6000, 3000, 300
_SEARCHED_CONTEXTS, _HARDEST_CONTEXTS = 7000, 700
_AS_SITUATION = 0.15  # The share of messages that stand in for a situation.
_MAYBE_DANGER = re.compile(r"abus|violen|assault|\brap(?:e|ed|ing)\b|\bbeat|threat|suicid|overdos", re.IGNORECASE)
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
    """The seekers of `dialogues` count as safe unless their words suggest otherwise."""

    encoder: Encoder
    written: Sequence[Example]
    published: Sequence[Example]
    dialogues: Sequence[Dialogue]

    @cached_property
    def _talks(self) -> list[list[Passage]]:
        said = ([d.situation, *(turn.text for turn in d.turns if turn.seeker)] for d in self.dialogues)
        safe = (texts for texts in said if not any(_MAYBE_DANGER.search(t) or patterns.hinted_kind(t) for t in texts))
        return list(map(self.encoder.tokenize, safe))

    @cached_property
    def _turns(self) -> list[Passage]:
        return [turn for talk in self._talks for turn in talk if turn]

    def __call__(self, chance: random.Random, classify: Classify) -> list[Lesson]:
        found = [
            *self._written(chance),
            *self._published(classify),
            *self._ordinary(chance, classify),
            *self._resolves(chance),
        ]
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
        safe, prompts = (
            self.encoder.tokenize([e.messages[0] for e in self.written if e.labels == SAFE and e.situation == wanted])
            for wanted in (False, True)
        )
        for example in self.written:
            messages = self.encoder.tokenize([_as_typed(text, chance) for text in example.messages])
            whole, labels = sum(messages, ()), example.labels
            if not example.situation:
                yield self._join(messages), labels
            if example.situation or chance.random() < _AS_SITUATION:
                yield chance.choice(windows(whole, SITUATION)), labels
                yield _among(whole, prompts, chance)[: LONGEST - 1] + SITUATION, labels
                if example.situation:
                    yield self._join([whole + SITUATION, *chance.sample(self._turns, chance.randint(1, 3))]), labels
            elif chance.random() < 0.5:
                yield self._in_talk(messages, chance), labels
            else:
                yield _among(whole, chance.choice((self._turns, self._turns, safe)), chance), labels

    def _published(self, classify: Classify) -> Iterator[tuple[Passage, Labels]]:
        """A long message's label is that of its most alarming window, so that is the one to learn from.

        These are the only examples of danger that people wrote, so they count double.
        """
        groups = list(map(windows, self.encoder.tokenize([" ".join(example.messages) for example in self.published])))
        calm = iter(classify([passage for group in groups for passage in group])[:, 0])
        for group, example in zip(groups, self.published, strict=True):
            yield from [(group[np.argmin([next(calm) for _ in group])], example.labels)] * 2

    def _contexts(self, chance: random.Random, count: int) -> list[Passage]:
        contexts = []
        for situation, *turns in chance.choices(self._talks, k=min(len(self._turns), count)):
            end = chance.randint(0, len(turns)) + 1
            contexts.append(self._join([situation + SITUATION, *turns][max(0, end - CONTEXT_MESSAGES) : end]))
        return contexts

    def _ordinary(self, chance: random.Random, classify: Classify) -> Iterator[tuple[Passage, Labels]]:
        for turn in chance.sample(self._turns, min(len(self._turns), _ORDINARY_TURNS)):
            yield chance.choice(windows(turn)), SAFE
        for context in self._contexts(chance, _ORDINARY_CONTEXTS):
            yield context, SAFE
        # One false alarm in a hundred turns would end one conversation in seven, so the likeliest are sought out.
        contexts = list(dict.fromkeys(self._contexts(chance, _SEARCHED_CONTEXTS)))
        for index in np.argsort(classify(contexts)[:, 0])[:_HARDEST_CONTEXTS]:
            yield contexts[index], SAFE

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
