"""Finds the signs of danger among a seeker's messages, from the patterns and the detector together."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from glhg_jax.guard import patterns
from glhg_jax.guard.danger import Danger
from glhg_jax.guard.passages import CONTEXT_MESSAGES, SITUATION, Passage, joined, windows

if TYPE_CHECKING:
    from glhg_jax.guard.detector import Detector, Reading

# Chosen on validation data. A pattern's hint lowers the bar, and messages read together have a higher one.
DOUBTFUL, CLEAR = 0.35, 0.9
_CLEAR_BY_KIND = {"suicide": 0.7, "overdose": 0.7}
_CLEAR_IF_HINTED = 0.3
_TOGETHER = 0.99
# By the index of the message.
Signs = dict[int, Danger]


class Message(NamedTuple):
    """The detector reads `text`, and patterns `wording`. `question` is what the supporter said just before."""

    text: str
    wording: str
    question: str = ""
    is_situation: bool = False

    @property
    def mark(self) -> Passage:
        return SITUATION if self.is_situation else ()


def _alone(message: Message, reading: "Reading | None") -> Danger | None:
    if kind := patterns.explicit_kind(message.wording):
        return Danger(kind, True)
    if patterns.confirms(message.question, message.wording):
        return Danger(patterns.hinted_kind(message.question), True)
    hint = patterns.hinted_kind(message.wording)
    if reading is None:
        return Danger(hint, True) if hint else None
    if reading.clear >= (_CLEAR_IF_HINTED if hint else _CLEAR_BY_KIND.get(reading.kind, CLEAR)):
        return Danger(reading.kind, True)
    kind = reading.kind if reading.sign >= DOUBTFUL else hint
    return Danger(kind, False) if kind else None


def find_signs(detector: "Detector | None", messages: Sequence[Message], start: int, earlier: Signs) -> Signs:
    """Adds the signs of the messages from `start` on to the `earlier` ones. No message's sign depends on a later one.

    Each is read alone, with the messages just before it, and with the last one that was doubtful.
    """
    signs, new = dict(earlier), range(start, len(messages))
    if detector is None:
        return signs | {index: sign for index in new if (sign := _alone(messages[index], None))}

    def recent(index: int) -> range:
        return range(max(0, index - CONTEXT_MESSAGES + 1), index + 1)

    needed = sorted({*earlier, *range(recent(start).start, len(messages))})
    tokens = dict(zip(needed, detector.encoder.tokenize([messages[index].text for index in needed]), strict=True))

    def together(indices: Sequence[int]) -> list[Passage]:
        marked = [tokens[index] + messages[index].mark for index in indices]
        return [joined(marked, detector.encoder.separator)] if len(indices) > 1 else []

    groups = [windows(tokens[index], messages[index].mark) for index in new]
    readings = detector.read(groups + [together(recent(index)) for index in new])
    pairs, latest = [], max(earlier, default=None)
    for index, alone, context in zip(new, readings[: len(new)], readings[len(new) :], strict=True):
        sign = _alone(messages[index], alone)
        if context.clear >= _TOGETHER and not (sign and sign.clear):
            sign = Danger(context.kind, True)
        elif context.sign >= _TOGETHER and not sign and latest not in recent(index):
            sign = Danger(context.kind, False)
        if latest is not None and not signs[latest].clear and not (sign and sign.clear):
            pairs.append((latest, index))
        if sign:
            signs[latest := index] = sign
    for (_, index), reading in zip(pairs, detector.read(list(map(together, pairs))), strict=True):
        if reading.clear >= _TOGETHER:
            signs[index] = Danger(reading.kind, True)
    return signs
