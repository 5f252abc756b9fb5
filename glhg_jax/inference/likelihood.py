"""Perplexity and problem-type accuracy under teacher forcing."""

import math

import numpy as np

from glhg_jax.data.batch import PAD, Batch
from glhg_jax.metrics.generations import perplexity
from glhg_jax.model.generator import Scores
from glhg_jax.store.manifest import Manifest


def likelihood_metrics(
    manifest: Manifest, examples: Batch, scores: Scores
) -> tuple[dict[str, float], list[dict[str, float]]]:
    """The metrics, and each example's mean `loss` and `token_num`, as the published output files name them.

    A strategy token is conditioned on and not counted.
    """
    first = int(bool(manifest.strategies))
    nll = np.asarray(scores.token_nll, np.float64)[:, first:].sum(1)
    tokens = (examples.target[:, first:] != PAD).sum(1)
    metrics = {"ppl": perplexity(nll.sum(), tokens.sum()) or math.nan}
    if (labelled := np.asarray(manifest.model().counted(examples).get("problem_nll", False))).any():
        metrics["problem_accuracy"] = 100 * float((scores.problem_type == examples.problem_type)[labelled].mean())
    return metrics, [{"loss": float(total / n), "token_num": int(n)} for total, n in zip(nll, tokens, strict=True)]
