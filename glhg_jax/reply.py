"""What a supporter answers."""

import dataclasses
from collections.abc import Container
from dataclasses import asdict, dataclass
from typing import Any

from glhg_jax.care import NO_REPLY
from glhg_jax.data.candidates import Candidate
from glhg_jax.guard.danger import Danger
from glhg_jax.guard.guard import Verdict
from glhg_jax.selection.selector import Selection

_NO_SELECTION = Selection(0, (), ())


@dataclass(frozen=True)
class Word:
    """A word of the history, with the share of the global and of the local node's attention that it gets."""

    text: str
    global_attention: float
    local_attention: float


@dataclass(frozen=True)
class Reply:
    """`selection` says which of the `candidates` was chosen, with each one's score and causal link.

    Under a guard, `danger` is the sign that it found, and `pointer` the fixed words with which `text` then ends.
    A reply without `candidates` is fixed text throughout.
    """

    text: str
    intention: str = ""
    problem_type: str = ""
    candidates: tuple[Candidate, ...] = ()
    selection: Selection = _NO_SELECTION
    attention: tuple[Word, ...] = ()
    input_tokens: int = 0
    danger: Danger | None = None
    pointer: str = ""
    predicted_strategy: str = ""

    @classmethod
    def fixed(cls, verdict: Verdict) -> "Reply":
        """What is said where nothing generated is."""
        return cls("" if verdict.stops else NO_REPLY).under(verdict)

    def under(self, verdict: Verdict) -> "Reply":
        text = "\n\n".join(filter(None, (self.text, verdict.pointer)))
        return dataclasses.replace(self, text=text, danger=verdict.danger, pointer=verdict.pointer)

    def ranked(self) -> list[str]:
        """The candidates' texts by score, the chosen one first."""
        pairs = zip(self.selection.scores, self.candidates, strict=True)
        return [candidate.text for _, candidate in sorted(pairs, key=lambda pair: -pair[0])]

    def among(self, texts: Container[str]) -> "Reply":
        """With only the candidates that have these texts, and the best of them chosen."""
        kept = [index for index, candidate in enumerate(self.candidates) if candidate.text in texts]
        if not kept:
            return Reply(NO_REPLY)
        scores, links = self.selection.scores, self.selection.links
        best = max(kept, key=scores.__getitem__)
        selection = Selection(kept.index(best), tuple(scores[i] for i in kept), tuple(links[i] for i in kept))
        candidates = tuple(self.candidates[index] for index in kept)
        return dataclasses.replace(self, text=self.candidates[best].text, candidates=candidates, selection=selection)

    @property
    def strategy(self) -> str:
        """That of the chosen candidate. `predicted_strategy` is the one that the model finds likeliest."""
        return self.candidates[self.selection.index].strategy if self.candidates else ""

    @property
    def crisis(self) -> bool:
        return self.danger is not None

    def scored_candidates(self) -> list[dict[str, Any]]:
        rows = (
            {name: value for name, value in asdict(c).items() if name != "strategy" or value} for c in self.candidates
        )
        return self.selection.attached_to(rows)

    def as_row(self) -> dict[str, Any]:
        """The fields that the commands write."""
        row = {"reply": self.text, "intention": self.intention, "problem_type": self.problem_type}
        if self.strategy:
            row |= {"strategy": self.strategy, "predicted_strategy": self.predicted_strategy}
        return row | ({"candidates": self.scored_candidates()} if len(self.candidates) > 1 else {})
