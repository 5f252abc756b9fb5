"""One reply from each list of candidates."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from glhg_jax.candidates import Candidate
from glhg_jax.causality.events import Link
from glhg_jax.errors import require
from glhg_jax.selection import scores
from glhg_jax.selection.config import SelectionConfig
from glhg_jax.selection.phrases import STOCK_FILE, echo_shares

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
        self.config, self.stock = config, stock
        require(
            stock is not None or config.base != "specific" or not config.stock_penalty,
            f"--select={config.method} needs a model with a {STOCK_FILE}, which glhg train adds to its run directory;"
            " to do without, pass --config.select.stock_penalty=0",
        )
        if config.causal_mode:
            require(
                config.reranker,
                f"--select={config.method} needs --reranker=DIR, the output of python -m glhg_jax.causality build",
            )
            from glhg_jax.causality import store
            from glhg_jax.causality.engine import Engine

            self._scorer = Engine(store.load(config.reranker), config.spacy_model).scorer(config)
        if config.reranker:
            from glhg_jax.causality.language import load_language

            self._language = load_language(config.spacy_model)

    def select(self, histories: Sequence[Sequence[str]], candidates: Sequence[Sequence[Candidate]]) -> list[Selection]:
        """A history is the turns' texts, oldest first. Candidates come best first, and a tie goes to the earlier."""
        for options in candidates:
            require(options, "there is no candidate to select from")
            too_many = self.config.needs_candidates and len(options) > MAX_CANDIDATES
            require(not too_many, f"selection takes at most {MAX_CANDIDATES} candidates a turn, not {len(options)}")
        return list(map(self._choose, histories, candidates, self._links(histories, candidates)))

    def _links(
        self, histories: Sequence[Sequence[str]], candidates: Sequence[Sequence[Candidate]]
    ) -> list[Sequence[Link | None]]:
        turns = [
            (history[-self.config.history_turns :], [option.text for option in options])
            for history, options in zip(histories, candidates, strict=True)
        ]
        if not self.config.causal_mode:
            return [[None] * len(replies) for _, replies in turns]
        mentions = self._language.mentions(text for recent, replies in turns for text in (*recent, *replies))
        return [
            self._scorer.links(
                [found for text in recent for found in mentions[text]], [mentions[text] for text in replies]
            )
            for recent, replies in turns
        ]

    def _base_scores(self, history: Sequence[str], candidates: Sequence[Candidate]) -> list[float]:
        if self.config.base == "specific":
            return scores.specific(candidates, history, self.stock or frozenset(), self.config)
        return scores.consensus(candidates) if self.config.base == "consensus" else scores.likelihood(candidates)

    def _choose(
        self, history: Sequence[str], candidates: Sequence[Candidate], links: Sequence[Link | None]
    ) -> Selection:
        config, plain = self.config, self._base_scores(history, candidates)
        final = tuple(
            scores.with_link(score, link.lift, config.strength, config.max_override) if link else score
            for score, link in zip(plain, links, strict=True)
        )
        return Selection(final.index(max(final)), final, tuple(links))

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
