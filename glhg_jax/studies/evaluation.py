"""A trained model's replies and metrics on a split of a corpus."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from glhg_jax.base.errors import require
from glhg_jax.data.corpus import corpus_digest, load_corpus
from glhg_jax.data.dialogue import Context, Corpus, fixed_sample, history_fields, targets
from glhg_jax.inference.likelihood import likelihood_metrics, word_perplexity
from glhg_jax.intentions.source import coverage
from glhg_jax.metrics.generations import generation_metrics, parse_generation
from glhg_jax.selection.selector import Selector
from glhg_jax.supporter import Reply, Supporter

Row = dict[str, Any]
_TURNS_KEPT = 6  # Enough for a rater or a re-ranker.


def corpus_of(supporter: Supporter, *, any_corpus: bool) -> Corpus:
    """The model's `data.source`, which must not have changed since training unless the user chose it."""
    source, trained_on = supporter.config.data.source, supporter.predictor.manifest.digests.get("corpus")
    corpus = load_corpus(source)
    require(
        any_corpus or corpus_digest(corpus) == trained_on,
        f"{source} has changed since training, so its splits may hold training dialogues;"
        " to use it all the same, name it with --config.data.source",
    )
    return corpus


def _texts(point: Context) -> tuple[list[str], str]:
    return [turn.text for turn in point.history], point.target.text if point.target else ""


@dataclass(frozen=True)
class Examples:
    """The supporter's turns that are scored: a whole split, or a fixed sample of it."""

    corpus: Corpus
    split: str
    points: list[Context]

    @classmethod
    def of(cls, corpus: Corpus, split: str, limit: int, stand_in_words: int) -> "Examples":
        points = fixed_sample(targets(corpus[split], stand_in_words), limit)
        require(points, f"the {split} split has no supporter turn to score")
        return cls(corpus, split, points)

    def rows(self, outputs: Iterable[Row]) -> list[Row]:
        """Each output with its place in the split and what the corpus has there."""
        numbers = {id(dialogue): number for number, dialogue in enumerate(self.corpus[self.split])}
        return [
            {"sample_id": numbers[id(point.dialogue)], "turn": point.end, "reference": _texts(point)[1]}
            | output
            | {"true_problem_type": point.dialogue.problem_type}
            | ({"true_strategy": point.target.strategy} if point.target and "strategy" in output else {})
            | history_fields(point.history[-_TURNS_KEPT:])
            for point, output in zip(self.points, outputs, strict=True)
        ]

    def text_metrics(self, rows: Sequence[Row]) -> Row:
        return generation_metrics([parse_generation(row, self.split) for row in rows])

    def selection_metrics(self, selector: Selector, replies: Sequence[Reply]) -> Row:
        histories, references = zip(*map(_texts, self.points), strict=True)
        background = list(map(_texts, targets(self.corpus["train"], 0)))
        texts, selections = [reply.text for reply in replies], [reply.selection for reply in replies]
        return selector.metrics(histories, texts, references, selections, background)


def evaluate(supporter: Supporter, corpus: Corpus, split: str, limit: int = 0) -> tuple[Row, list[Row]]:
    """The metrics, and a row for each example, from which `evaluate --generations` gets the same text metrics."""
    config, predictor = supporter.config, supporter.predictor
    examples = Examples.of(corpus, split, limit, config.data.stand_in_words)
    intentions, batch = supporter.inputs(examples.points)
    generated, scores = predictor.generate_and_score(batch)
    replies = supporter.choose(examples.points, intentions, generated)
    likelihood, losses = likelihood_metrics(predictor.manifest, batch, scores)
    rows = examples.rows(reply.as_row() | loss for reply, loss in zip(replies, losses, strict=True))
    metrics = examples.text_metrics(rows) | likelihood
    metrics["word_ppl"] = word_perplexity(predictor, examples.points, intentions, scores)
    if config.model.use_intention:
        metrics["intention_coverage"] = coverage(examples.points, intentions)
    if config.select.needs_candidates or config.select.reranker:
        metrics |= examples.selection_metrics(supporter.selector, replies)
    return metrics, rows
