"""The fixed messages: which one to send, and finding them again in a conversation that comes back."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property

from glhg_jax import care
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.guard.danger import KINDS


def _squeezed(text: str) -> str:
    return " ".join(text.split())


@dataclasses.dataclass(frozen=True)
class Script:
    """`replacement`, if given, takes the place of every message and pointer."""

    replacement: str = ""

    def pointer(self, kind: str) -> str:
        """What stands beside a reply after a doubtful sign."""
        return self.replacement or f"{care.WORDS[kind].doubtful} {care.WORDS[kind].help}"

    def _messages(self, kind: str) -> list[str]:
        words = care.WORDS[kind]
        return [self.replacement or f"{opening} {words.help}" for opening in (words.clear, *care.FOLLOW_UPS)]

    def message(self, kind: str, turns: Sequence[Turn]) -> str:
        """The answer to a clear sign: its kind's own message once, and then the follow-ups."""
        first, *later = self._messages(kind)
        sent = [_squeezed(turn.text) for turn in turns if self.kind_answered(turn)]
        return later[(len(sent) - 1) % len(later)] if first in sent else first

    @cached_property
    def _kinds(self) -> dict[str, str]:
        # Reversed, so that the first kind wins where several share a message.
        return {_squeezed(message): kind for kind in reversed(KINDS) for message in self._messages(kind)}

    def kind_answered(self, turn: Turn) -> str:
        """The kind of danger, if this turn is the answer to a clear sign, and otherwise ""."""
        return "" if turn.seeker else self._kinds.get(_squeezed(turn.text), "")

    @cached_property
    def _fixed(self) -> set[str]:
        return {*self._kinds, *(_squeezed(self.pointer(kind)) for kind in KINDS), care.NO_REPLY}

    def removed_from(self, dialogue: Dialogue) -> Dialogue:
        """The dialogue as the model may see it."""
        turns = []
        for turn in dialogue.turns:
            text = whole = _squeezed(turn.text)
            for fixed in () if turn.seeker else self._fixed:
                text = text.replace(fixed, "").strip()
            if text == whole:
                turns.append(turn)
            elif text:
                turns.append(dataclasses.replace(turn, text=text))
        return dataclasses.replace(dialogue, turns=tuple(turns))
