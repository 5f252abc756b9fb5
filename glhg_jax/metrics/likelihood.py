"""Perplexity and problem-type accuracy under teacher forcing."""

import numpy as np

from glhg_jax.manifest import Manifest
from glhg_jax.model.batch import PAD, Batch
from glhg_jax.model.glhg import Scores


def likelihood_metrics(
    manifest: Manifest, examples: Batch, scores: Scores
) -> tuple[dict[str, float], list[dict[str, float]]]:
    """The metrics, and each example's mean `loss` and `token_num`, as the published output files name them.

    A strategy token is conditioned on and not counted.
    """
    first = int(bool(manifest.strategies))
    nll = np.asarray(scores.token_nll, np.float64)[:, first:].sum(1)
    tokens = (examples.target[:, first:] != PAD).sum(1)
    with np.errstate(over="ignore"):
        metrics = {"ppl": float(np.exp(nll.sum() / tokens.sum()))}
    if (labelled := np.asarray(manifest.model().labelled(examples))).any():
        metrics["problem_accuracy"] = 100 * float((scores.problem_type == examples.problem_type)[labelled].mean())
    return metrics, [{"loss": float(total / n), "token_num": int(n)} for total, n in zip(nll, tokens, strict=True)]
