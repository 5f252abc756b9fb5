"""One reply from each list of candidates."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from glhg_jax.base.errors import require
from glhg_jax.causality.events import Link
from glhg_jax.config import SelectionConfig
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.selection.phrases import echo_shares
from glhg_jax.selection.scorers import Chain

MAX_CANDIDATES = 256  # Consensus compares every two.


@dataclass(frozen=True)
class Selection:
    """`index` is the chosen candidate. There is one score and one link, or None, for each candidate."""

    index: int
    scores: tuple[float, ...]
    links: tuple[Link | None, ...]

    def attached_to(self, candidates: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """The candidates' records, each with its score and link."""
        return [
            candidate | {"score": score, "link": link and asdict(link)}
            for candidate, score, link in zip(candidates, self.scores, self.links, strict=True)
        ]


class Selector:
    """Loads whatever its method needs at once, so that a mistake shows before any reply is generated.

    `stock` is the generator's stock phrases, if it has any.
    """

    def __init__(self, config: SelectionConfig, stock: frozenset[str] | None = None) -> None:
        self.config, self.stock, self._chain = config, stock, Chain(config, stock)
        if config.reranker:
            from glhg_jax.causality.language import load_language
            from glhg_jax.causality.store import require_reranker

            require_reranker(config.reranker)
            self._language = load_language(config.spacy_model)

    def select(self, dialogues: Sequence[Dialogue], candidates: Sequence[Sequence[Candidate]]) -> list[Selection]:
        """For the next turn of each dialogue. Candidates come best first, and a tie goes to the earlier."""
        for options in candidates:
            require(options, "there is no candidate to select from")
            too_many = self.config.needs_candidates and len(options) > MAX_CANDIDATES
            require(not too_many, f"selection takes at most {MAX_CANDIDATES} candidates per turn, not {len(options)}")
        return [
            Selection(scores.index(max(scores)), scores, links) for scores, links in self._chain(dialogues, candidates)
        ]

    def metrics(
        self,
        histories: Sequence[Sequence[str]],
        replies: Sequence[str],
        references: Sequence[str],
        selections: Sequence[Selection],
        corpus: Sequence[tuple[Sequence[str], str]],
    ) -> dict[str, float]:
        """The re-ranking paper's measures, and parroting. PMI is counted on the (history, reply) pairs of `corpus`."""
        from glhg_jax.metrics import coherence

        echoed = (echo_shares([reply], history)[0] for reply, history in zip(replies, histories, strict=True))
        measures = {
            "reranked": 100 * fmean(selection.index > 0 for selection in selections),
            "parroted": 100 * fmean(share >= 0.5 for share in echoed),
            "pmi": coherence.pmi(histories, replies, corpus),
            "nist": coherence.nist(replies, references),
        }
        if self.config.reranker:
            measures["extrema"] = coherence.vector_extrema(replies, references, self._language.vectors)
        return measures
