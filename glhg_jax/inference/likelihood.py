"""Perplexity and problem-type accuracy under teacher forcing."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from glhg_jax.data.batch import PAD, Batch
from glhg_jax.data.dialogue import Context
from glhg_jax.inference.predictor import Predictor
from glhg_jax.metrics.generations import perplexity
from glhg_jax.metrics.text import words
from glhg_jax.model.generator import Scores
from glhg_jax.store.manifest import Manifest


def reply_nll(manifest: Manifest, scores: Scores) -> np.ndarray:
    return np.asarray(scores.token_nll, np.float64)[:, bool(manifest.strategies) :].sum(1)


def word_perplexity(
    predictor: Predictor, points: Sequence[Context], intentions: Sequence[str], scores: Scores
) -> float | None:
    """Per word of the whole references, and one more for each one's end. Those that `scores` cut are scored again.

    None if a reference is longer than the backbone can take.
    """
    manifest, texts = predictor.manifest, [point.target.text for point in points if point.target]
    nll, lengths = reply_nll(manifest, scores), np.array(list(map(len, manifest.tokenizer.encode(texts)))) + 1
    if lengths.max() > manifest.longest_reply:
        return None
    if cut := np.flatnonzero(lengths > manifest.config.data.reply_length).tolist():
        data = dataclasses.replace(manifest.config.data, reply_length=int(lengths.max()))
        uncut = predictor.with_manifest(config=dataclasses.replace(manifest.config, data=data))
        examples = uncut.manifest.encoder()([points[row] for row in cut], [intentions[row] for row in cut])
        nll[cut] = reply_nll(manifest, uncut.score(examples, "score uncut"))
    return perplexity(nll.sum(), sum(len(words(text)) + 1 for text in texts))


def likelihood_metrics(
    manifest: Manifest, examples: Batch, scores: Scores
) -> tuple[dict[str, float], list[dict[str, float]]]:
    """The metrics, and each example's mean `loss` and `token_num`, as the published output files name them.

    A strategy token is conditioned on and not counted.
    """
    nll, tokens = reply_nll(manifest, scores), (examples.target[:, bool(manifest.strategies) :] != PAD).sum(1)
    metrics = {"ppl": perplexity(nll.sum(), tokens.sum()) or math.nan}
    if (labelled := np.asarray(manifest.model().counted(examples).get("problem_nll", False))).any():
        metrics["problem_accuracy"] = 100 * float((scores.problem_type == examples.problem_type)[labelled].mean())
    return metrics, [{"loss": float(total / n), "token_num": int(n)} for total, n in zip(nll, tokens, strict=True)]
