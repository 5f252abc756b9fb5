"""A stored re-ranker, joined with the parser and ready to score text."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from glhg_jax.base.errors import require
from glhg_jax.causality import store
from glhg_jax.causality.events import Event
from glhg_jax.causality.language import load_language
from glhg_jax.causality.matching import (
    DirectMatcher,
    EmbeddingMatcher,
    ExactMatcher,
    KernelMatcher,
    Matcher,
    chance_cosine,
)
from glhg_jax.causality.scorer import CausalScorer
from glhg_jax.config import SelectionConfig


class Engine:
    def __init__(self, reranker: store.Reranker, spacy_model: str) -> None:
        self.reranker, self.language = reranker, load_language(spacy_model)
        require(
            self.language.fingerprint == reranker.encoder.fingerprint,
            f'the re-ranker was built on other word vectors than those of "{spacy_model}": '
            "use the same spaCy model, or build it again",
        )

    def encode(self, events: Sequence[Event]) -> Float[np.ndarray, "events width"]:
        return self.reranker.encoder.encode(events, self.language)

    def scorer(self, config: SelectionConfig) -> CausalScorer:
        table, vectors = self.reranker.table, self.reranker.vectors
        matcher: Matcher
        require(
            len(table) or config.causal_mode == "direct",
            f"the {config.causal_mode} mode needs a re-ranker with a table of pairs: pass --reranker=DIR, the output of"
            " glhg causality build, or use --select=direct",
        )
        if config.causal_mode == "direct":
            summary = self.reranker.summary
            temperature = summary["training"]["temperature"]
            chance = (
                summary["chance_cosine"] if "chance_cosine" in summary else chance_cosine(table, vectors, temperature)
            )
            matcher = DirectMatcher(temperature, chance)
        elif config.causal_mode == "exact":
            matcher = ExactMatcher(table)
        elif config.causal_mode == "embedding":
            matcher = EmbeddingMatcher(table, vectors, config.threshold)
        else:
            matcher = KernelMatcher(table, vectors, config.bandwidth, config.prior)
        return CausalScorer(table, matcher, self.encode, config.link_limits[0])
