"""How well a re-ranker's RFTM judges similarity, and how well its scorers judge causality."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.stats import spearmanr

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike
from glhg_jax.causality import store
from glhg_jax.causality.engine import Engine
from glhg_jax.causality.evaluation_sets import Choice, Triple, read_copa, read_hard, read_transitive
from glhg_jax.causality.matching import NEUTRAL_LIFT
from glhg_jax.config import CAUSAL_MODES, SelectionConfig


def accuracy(right: Float[np.ndarray, " items"], wrong: Float[np.ndarray, " items"]) -> float:
    """The percentage of items where the right answer scores higher. A tie counts as half."""
    return 100 * float(np.mean(np.where(np.isclose(right, wrong, rtol=1e-6, atol=0), 0.5, right > wrong)))


def _similarities(engine: Engine, rows: Sequence[Sequence[Triple]]) -> Float[np.ndarray, "pairs rows"]:
    """The cosine of each row's first two triples, of its next two, and so on."""
    events = engine.language.triple_events([triple for row in rows for triple in row])
    vectors = engine.encode(events).reshape(len(rows), len(rows[0]) // 2, 2, -1)
    return np.sum(vectors[:, :, 0] * vectors[:, :, 1], axis=-1).T


def copa_accuracy(engine: Engine, choices: Sequence[Choice], mode: str) -> float:
    """The premise is the history and the alternatives are replies; only the direction that is asked for counts."""
    scorer = engine.scorer(SelectionConfig(mode))
    mentions = engine.language.mentions(text for item in choices for text in (item.premise, item.right, item.wrong))
    lifts = []
    for item in choices:
        _, matches = scorer.matches(mentions[item.premise], mentions[item.right] + mentions[item.wrong])
        direction = int(item.asks_for_cause)  # In direction 1 the reply holds the cause.
        parts = np.split(matches.lift[direction], [len(mentions[item.right])], axis=-1)
        lifts.append([part.max() if part.size else NEUTRAL_LIFT for part in parts])
    return accuracy(*np.array(lifts).T)


def evaluate(
    folder: PathLike, spacy_model: str, hard: PathLike = "", transitive: PathLike = "", copa: PathLike = ""
) -> dict[str, float]:
    """`copa_accuracy` is the kernel mode's; the other modes are reported beside it."""
    require(hard or transitive or copa, "nothing to evaluate on: give --hard, --transitive or --copa")
    engine, scores = Engine(store.load(folder), spacy_model), {}
    if hard:
        scores["hard_accuracy"] = accuracy(*_similarities(engine, read_hard(hard)))
    if transitive:
        rows, ratings = read_transitive(transitive)
        cosines = _similarities(engine, rows)[0]
        scores["transitive_spearman"] = float(spearmanr(cosines, ratings).statistic) if np.ptp(cosines) else 0.0
    if copa:
        choices = read_copa(copa)
        for mode in CAUSAL_MODES if len(engine.reranker.table) else ["direct"]:
            name = "copa_accuracy" if mode == "kernel" else f"copa_accuracy_{mode}"
            scores[name] = copa_accuracy(engine, choices, mode)
    return scores
