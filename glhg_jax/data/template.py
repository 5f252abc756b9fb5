"""A dialogue as the prompt of a decoder-only model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glhg_jax.base.errors import require
from glhg_jax.data.batch import PAD

# What stands before these in a system message.
SITUATION, INTENTION = "The user described their situation like this:\n", "The user's intention:\n"
Ids = Sequence[int]


class Role(NamedTuple):
    """The tokens before and after a message."""

    opening: Ids
    closing: Ids

    def around(self, tokens: Ids) -> list[int]:
        return [*self.opening, *tokens, *self.closing]


@dataclass(frozen=True)
class Template:
    """A chat template as token ids, so that no typed text can pass for one of its markers."""

    start: Ids
    system: Role
    seeker: Role
    supporter: Role

    @classmethod
    def from_record(cls, record: dict[str, list]) -> "Template":
        return cls(record["start"], *(Role(*record[name]) for name in ("system", "seeker", "supporter")))

    @property
    def cue(self) -> int:
        """The last token before a reply, which the decoder takes as its prefix."""
        return [*self.seeker.closing, *self.supporter.opening][-1]

    def system_message(self, tokens: Ids) -> list[int]:
        return self.system.around(tokens) if tokens else []


class Transcript:
    """The prompts of one dialogue, each of at most `length` tokens. `spare` of those are kept for a closing note.

    When the turns outgrow the room, the oldest are dropped until half of it is free. So the start moves seldom, and
    most prompts continue the one before.
    """

    def __init__(self, template: Template, system: Ids, turns: Sequence[tuple[bool, Ids]], length: int, spare: int):
        self._template, self._head = template, [*template.start, *template.system_message(system)]
        room = length - len(self._head) - spare - len(template.supporter.opening)
        markers = max(len(role.around([])) for role in (template.seeker, template.supporter))
        require(room > markers, f"data.history_length, {length}, leaves no room beside the instruction and situation")
        self._turns = [(seeker, tokens[markers - room :]) for seeker, tokens in turns]
        sizes = [len(self._role(seeker).around(tokens)) for seeker, tokens in self._turns]
        self._starts, start, held = [0], 0, 0
        for index, size in enumerate(sizes):
            held += size
            if held > room:
                while held > room // 2 and start < index:
                    held, start = held - sizes[start], start + 1
            self._starts.append(start)

    def _role(self, seeker: bool) -> Role:
        return self._template.seeker if seeker else self._template.supporter

    def prompt(self, end: int, note: Ids) -> tuple[list[int], list[int], list[int]]:
        """After `end` turns and up to the cue, each token with its turn and its speaker. The template's have neither.

        The token that ends a turn counts as the turn's own.
        """
        row, turns, speakers = list(self._head), [PAD] * len(self._head), [PAD] * len(self._head)
        for index in range(self._starts[end], end):
            seeker, tokens = self._turns[index]
            role = self._role(seeker)
            before, after = [PAD] * len(role.opening), [PAD] * (len(role.closing) - 1)
            row += role.around(tokens)
            turns += [*before, *[index] * (len(tokens) + 1), *after]
            speakers += [*before, *[int(seeker)] * (len(tokens) + 1), *after]
        row = [*row, *self._template.system_message(note), *self._template.supporter.opening][:-1]
        return row, turns[: len(row)], speakers[: len(row)]
