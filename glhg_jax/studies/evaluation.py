"""A trained model's replies and metrics on a split of a corpus."""

import logging
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from typing import Any

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike
from glhg_jax.data.corpus import corpus_digest, corpus_for
from glhg_jax.data.dialogue import Context, Corpus, fixed_sample, targets
from glhg_jax.data.splits import fingerprint
from glhg_jax.inference.likelihood import likelihood_metrics, word_perplexity
from glhg_jax.intentions.source import coverage
from glhg_jax.metrics.generations import all_metrics, parse_generation
from glhg_jax.metrics.references import example_rows, newest_turns
from glhg_jax.metrics.text import Splitter, words
from glhg_jax.selection.selector import Selector
from glhg_jax.store.saved import find_model
from glhg_jax.store.trained_on import read_trained_on
from glhg_jax.supporter import Reply, Supporter

log = logging.getLogger(__name__)
Row = dict[str, Any]


def _texts(point: Context, turns: int) -> tuple[list[str], str]:
    return [turn.text for turn in newest_turns(point, turns)], point.target.text if point.target else ""


@dataclass(frozen=True)
class Examples:
    """The supporter's turns that are scored: a whole split, or a fixed sample of it."""

    corpus: Corpus
    split: str
    points: list[Context]

    @classmethod
    def of(
        cls, corpus: Corpus, split: str, limit: int, stand_in_words: int, seen: AbstractSet[str] = frozenset()
    ) -> "Examples":
        """Without the dialogues whose fingerprints are `seen`."""
        unseen = [dialogue for dialogue in corpus[split] if not seen or fingerprint(dialogue) not in seen]
        if left_out := len(corpus[split]) - len(unseen):
            log.warning("Left out %d dialogue(s) of the %s split that the model was trained on", left_out, split)
        points = fixed_sample(targets(unseen, stand_in_words), limit)
        require(points, f"the {split} split has no supporter turn to score")
        return cls(corpus, split, points)

    def rows(self, outputs: Iterable[Row]) -> list[Row]:
        """Each output with its place in the split and what the corpus has there."""
        known = example_rows(self.corpus[self.split], self.points)
        return [
            {"sample_id": row["sample_id"], "turn": row["turn"]} | output | row
            for row, output in zip(known, outputs, strict=True)
        ]

    def text_metrics(self, rows: Sequence[Row], split: Splitter = words) -> Row:
        return all_metrics([parse_generation(row, self.split) for row in rows], split)

    def selection_metrics(self, selector: Selector, replies: Sequence[Reply]) -> Row:
        from glhg_jax.metrics.coherence import PMI_TURNS  # A slow import, which only selection needs.

        histories, references = zip(*(_texts(point, PMI_TURNS) for point in self.points), strict=True)
        background = [_texts(point, PMI_TURNS) for point in targets(self.corpus["train"], 0)]
        texts, selections = [reply.text for reply in replies], [reply.selection for reply in replies]
        return selector.metrics(histories, texts, references, selections, background)


def examples_for(supporter: Supporter, path: PathLike, split: str, limit: int, *, any_corpus: bool) -> Examples:
    """From the `data.source` of the model at `path`. Unless the user chose it, it must be as it was in training."""
    data, trained_on = supporter.config.data, supporter.predictor.manifest.digests.get("corpus", "")
    corpus = corpus_for(data, trained_on)
    changed = corpus_digest(corpus) != trained_on
    require(
        any_corpus or not changed,
        f"{data.source} has changed since training, so its splits may hold training dialogues;"
        " to use it all the same, name it with --config.data.source",
    )
    seen = read_trained_on(find_model(path)) if changed and split != "train" else frozenset()
    return Examples.of(corpus, split, limit, data.stand_in_words, seen)


def evaluate(supporter: Supporter, examples: Examples, split: Splitter = words) -> tuple[Row, list[Row]]:
    """The metrics, and a row for each example, from which `evaluate --generations` gets the same text metrics."""
    config, predictor = supporter.config, supporter.predictor
    intentions, batch = supporter.inputs(examples.points)
    generated, scores = predictor.generate_and_score(batch)
    replies = supporter.choose(examples.points, intentions, generated)
    likelihood, losses = likelihood_metrics(predictor.manifest, batch, scores)
    rows = examples.rows(reply.as_row() | loss for reply, loss in zip(replies, losses, strict=True))
    metrics = examples.text_metrics(rows, split) | {"ppl": likelihood["ppl"]}
    metrics["word_ppl"] = word_perplexity(predictor, examples.points, intentions, scores)
    if config.model.use_intention:
        metrics["intention_coverage"] = coverage(examples.points, intentions)
    if config.select.needs_candidates or config.select.reranker:
        metrics |= examples.selection_metrics(supporter.selector, replies)
    return metrics, rows
