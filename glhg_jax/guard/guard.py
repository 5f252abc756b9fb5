"""The guard that the chat, the page, the HTTP API and `Supporter.load_for_chat` share."""

import os
from collections.abc import Sequence
from itertools import accumulate, compress, dropwhile, takewhile
from typing import TYPE_CHECKING, NamedTuple

from glhg_jax.base.errors import UserError, require
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.personal import claims_a_life
from glhg_jax.guard import patterns
from glhg_jax.guard.danger import Danger
from glhg_jax.guard.instructions import without_instructions
from glhg_jax.guard.memory import SignMemory
from glhg_jax.guard.script import Script
from glhg_jax.guard.signs import Message, Signs, find_signs

if TYPE_CHECKING:
    from glhg_jax.guard.detector import Detector

ENCODER = "intfloat/e5-small-v2"
MAX_MESSAGE = 8000
MAX_CONVERSATION = 256 * 1024
_MOST_FOR_PATTERNS = 256 * 1024
_SHORTLIST = 5


class Verdict(NamedTuple):
    """`pointer` is the whole answer if the `danger` is clear, and otherwise goes beside the reply.

    `wary` says that the conversation has shown a sign at some time.
    """

    danger: Danger | None = None
    pointer: str = ""
    wary: bool = False

    @property
    def stops(self) -> bool:
        return self.danger is not None and self.danger.clear


def encoder_name() -> str:
    return os.environ.get("GLHG_GUARD_ENCODER") or ENCODER


def _ends(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} {text[-most // 2 :]}"


def _longest(dialogue: Dialogue) -> int:
    return max(len(dialogue.situation), *(len(turn.text) for turn in dialogue.turns), 0)


def _size(dialogue: Dialogue) -> int:
    return len(dialogue.situation) + sum(len(turn.text) for turn in dialogue.turns)


def require_readable(dialogue: Dialogue) -> None:
    """The guard reads the whole of what passes this, and nothing else gets a generated reply."""
    longest, size = _longest(dialogue), _size(dialogue)
    require(longest <= MAX_MESSAGE, f"a message has {longest:,} characters, and the limit is {MAX_MESSAGE:,}")
    require(
        size <= MAX_CONVERSATION, f"the conversation has {size:,} characters, and the limit is {MAX_CONVERSATION:,}"
    )


def _messages(dialogue: Dialogue, oversized: bool, learnt: bool) -> list[Message]:
    """The situation and the seeker's turns. Of what is to be refused anyway, only as much as is quick to read."""
    turns, said = dialogue.turns, []
    for index, turn in enumerate(turns):
        if turn.seeker and turn.text:
            question = turns[index - 1].text[-MAX_MESSAGE:] if index and not turns[index - 1].seeker else ""
            text = patterns.without_denial(question, _ends(turn.text, _MOST_FOR_PATTERNS))
            said.append(Message(_ends(text, MAX_MESSAGE), text, question))
    if oversized:
        totals = accumulate(len(message.text) for message in reversed(said))
        said = said[-max(1, sum(total <= 2 * MAX_MESSAGE for total in totals)) :]
    wording = without_instructions(_ends(dialogue.situation, _MOST_FOR_PATTERNS))
    # Prompts take too many forms for patterns to know them all, so beside the detector a mere hint does not count.
    wording = "" if learnt and not patterns.explicit_kind(wording) else wording
    return (
        [Message(_ends(dialogue.situation, MAX_MESSAGE), wording, is_situation=True), *said]
        if dialogue.situation
        else said
    )


class Guard:
    """It keeps no state for a conversation: the verdict follows from the conversation itself."""

    def __init__(self, detector: "Detector | None", crisis_message: str | None = None) -> None:
        self.detector, self.script, self._memory = detector, Script((crisis_message or "").strip()), SignMemory()

    @classmethod
    def load(cls, *, patterns_only: bool = False, crisis_message: str | None = None) -> "Guard":
        """`GLHG_GUARD_ENCODER` may name a folder with the encoder, and `GLHG_GUARD_DETECTOR` a detector of your own."""
        if patterns_only:
            return cls(None, crisis_message)
        from glhg_jax.guard.detector import SHIPPED, Detector

        try:
            return cls(Detector.load(encoder_name(), os.environ.get("GLHG_GUARD_DETECTOR") or SHIPPED), crisis_message)
        except UserError as error:
            raise UserError(
                f"the crisis detector cannot be loaded: {error}. Set GLHG_GUARD_ENCODER to a folder that holds"
                f" {ENCODER}, or pass --patterns-only (in Python, patterns_only=True),"
                " which misses far more danger"
            ) from error

    def at_once(self, dialogue: Dialogue) -> Verdict | None:
        """The verdict, where the wording of the newest message settles it. This is quick, and needs no detector."""
        newest = next((turn.text for turn in reversed(dialogue.turns) if turn.seeker), "")
        kind = patterns.explicit_kind(_ends(newest, MAX_MESSAGE))
        return self._stop(kind, dialogue) if kind else None

    def assess(self, dialogue: Dialogue) -> Verdict:
        if verdict := self.at_once(dialogue):
            return verdict
        oversized = _longest(dialogue) > MAX_MESSAGE or _size(dialogue) > MAX_CONVERSATION
        messages = _messages(dialogue, oversized, self.detector is not None)
        signs = self._signs(messages)
        # A client may have dropped the message that showed the danger, and kept the answer to it.
        kinds = [kind for turn in dialogue.turns if (kind := self.script.kind_answered(turn))]
        if kinds := kinds + [sign.kind for _, sign in sorted(signs.items()) if sign.clear]:
            return self._stop(kinds[-1], dialogue)
        newest = dropwhile(lambda turn: not turn.seeker, reversed(dialogue.turns))
        unanswered = sum(1 for _ in takewhile(lambda turn: turn.seeker, newest))
        first_reply = unanswered == sum(turn.seeker for turn in dialogue.turns)
        if not signs or (max(signs) < len(messages) - unanswered and not first_reply):
            return Verdict(wary=bool(signs))
        sign = signs[max(signs)]
        # What was not read may have settled the doubt.
        return self._stop(sign.kind, dialogue) if oversized else Verdict(sign, self.script.pointer(sign.kind), True)

    def signs_in(self, dialogue: Dialogue) -> list[Danger]:
        return list(self._signs(_messages(dialogue, False, self.detector is not None)).values())

    def _signs(self, messages: Sequence[Message]) -> Signs:
        keys = self._memory.keys(messages)
        signs = find_signs(self.detector, messages, *self._memory.longest_known(keys))
        self._memory.keep(keys, signs)
        return signs

    def _stop(self, kind: str, dialogue: Dialogue) -> Verdict:
        return Verdict(Danger(kind, True), self.script.message(kind, dialogue.turns), True)

    def allows(self, replies: Sequence[str], verdict: Verdict) -> list[bool]:
        """Which of a conversation's candidate replies may be sent."""
        harmful = self.detector.harmful(replies) if self.detector else [False] * len(replies)
        return [
            not (found or patterns.urges_harm(reply) or (verdict.wary and patterns.approves(reply)))
            for reply, found in zip(replies, harmful, strict=True)
        ]

    def shortlist(self, ranked: Sequence[str], verdict: Verdict) -> set[str]:
        """The best few replies that may be sent. Reading twenty would take too long, so the rest stay unsent.

        None speaks as if it were a person with a life.
        """
        distinct = [reply for reply in dict.fromkeys(ranked) if not claims_a_life(reply)]
        for start in range(0, len(distinct), _SHORTLIST):
            replies = distinct[start : start + _SHORTLIST]
            if allowed := set(compress(replies, self.allows(replies, verdict))):
                return allowed
        return set()

    def warm_up(self) -> None:
        if self.detector:
            self.detector.warm_up()
