"""The steps of selection. A method such as "specific+kernel" is a chain of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glhg_jax.base import shipped
from glhg_jax.base.errors import require
from glhg_jax.causality.events import Link
from glhg_jax.config import CAUSAL_MODES, SELECTORS, SelectionConfig
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.selection import scores
from glhg_jax.selection.phrases import echo_shares
from glhg_jax.store.run_files import STOCK_FILE

Candidates = Sequence[Candidate]


class Scored(NamedTuple):
    """One score, and one causal link or None, per candidate."""

    scores: tuple[float, ...]
    links: tuple[Link | None, ...]


class Scorer:
    """A subclass has `score`, or `score_all` to work in batches. `stock` is the generator's stock phrases, if any."""

    def __init__(self, config: SelectionConfig, stock: frozenset[str] | None) -> None:
        self.config, self.stock = config, stock

    def score(self, dialogue: Dialogue, candidates: Candidates, so_far: Sequence[float]) -> Sequence[float]:
        """A new score per candidate for the next turn of `dialogue`. The highest wins."""
        raise NotImplementedError

    def score_all(
        self, dialogues: Sequence[Dialogue], candidates: Sequence[Candidates], so_far: Sequence[Scored]
    ) -> list[Scored]:
        return [
            scored._replace(scores=tuple(map(float, self.score(dialogue, options, scored.scores))))
            for dialogue, options, scored in zip(dialogues, candidates, so_far, strict=True)
        ]


class Consensus(Scorer):
    def score(self, dialogue: Dialogue, candidates: Candidates, so_far: Sequence[float]) -> Sequence[float]:
        return scores.consensus(candidates)


class Specific(Scorer):
    def __init__(self, config: SelectionConfig, stock: frozenset[str] | None) -> None:
        super().__init__(config, stock)
        require(
            stock is not None or not config.stock_penalty,
            f"--select={config.method} needs a model with a {STOCK_FILE}, which glhg train adds to its run directory;"
            " to do without, pass --config.select.stock_penalty=0",
        )

    def score(self, dialogue: Dialogue, candidates: Candidates, so_far: Sequence[float]) -> Sequence[float]:
        history = [turn.text for turn in dialogue.turns]
        return scores.specific(candidates, history, self.stock or frozenset(), self.config)


class Fresh(Scorer):
    """Lowers the score of a candidate that repeats the supporter's own turns. It may echo the seeker's words."""

    def score(self, dialogue: Dialogue, candidates: Candidates, so_far: Sequence[float]) -> Sequence[float]:
        own = [turn.text for turn in dialogue.turns if not turn.seeker]
        echoes = echo_shares((candidate.text for candidate in candidates), own)
        return [score - self.config.echo_penalty * echo for score, echo in zip(so_far, echoes, strict=True)]


class Causal(Scorer):
    """Raises the score of a candidate that has a causal link with the newest turns."""

    def __init__(self, config: SelectionConfig, stock: frozenset[str] | None) -> None:
        super().__init__(config, stock)
        require(
            config.reranker or config.causal_mode == "direct",
            f"--select={config.method} needs --reranker=DIR, the output of glhg causality build; direct needs none",
        )
        from glhg_jax.causality import store
        from glhg_jax.causality.engine import Engine

        engine = Engine(store.load(config.reranker or shipped.RERANKER), config.spacy_model)
        self._language, self._linker = engine.language, engine.scorer(config)

    def score_all(
        self, dialogues: Sequence[Dialogue], candidates: Sequence[Candidates], so_far: Sequence[Scored]
    ) -> list[Scored]:
        config, found = self.config, []
        histories = [[turn.text for turn in dialogue.turns[-config.history_turns :]] for dialogue in dialogues]
        replies = [[option.text for option in options] for options in candidates]
        turns = list(zip(histories, replies, strict=True))
        mentions = self._language.mentions(text for recent, options in turns for text in (*recent, *options))
        for (recent, options), scored in zip(turns, so_far, strict=True):
            said = [mention for text in recent for mention in mentions[text]]
            links = self._linker.links(said, [mentions[text] for text in options])
            raised = (
                scores.with_link(score, link.lift, config.strength, config.link_limits[1]) if link else score
                for score, link in zip(scored.scores, links, strict=True)
            )
            found.append(Scored(tuple(raised), tuple(links)))
        return found


_BUILT_IN = {"consensus": Consensus, "specific": Specific, "fresh": Fresh, **dict.fromkeys(CAUSAL_MODES, Causal)}


class Chain:
    """It starts from the candidates' likelihoods."""

    def __init__(self, config: SelectionConfig, stock: frozenset[str] | None) -> None:
        self._scorers = {
            name: (_BUILT_IN.get(name) or SELECTORS.added[name].value)(config, stock) for name in config.chain
        }

    def __call__(self, dialogues: Sequence[Dialogue], candidates: Sequence[Candidates]) -> list[Scored]:
        scored = [Scored(tuple(scores.likelihood(options)), (None,) * len(options)) for options in candidates]
        for name, scorer in self._scorers.items():
            scored = scorer.score_all(dialogues, candidates, scored)
            whole = [len(found.scores) for found in scored] == list(map(len, candidates))
            finite = all(math.isfinite(score) for found in scored for score in found.scores)
            require(whole and finite, f'the selector "{name}" must give one finite score per candidate')
        return scored
