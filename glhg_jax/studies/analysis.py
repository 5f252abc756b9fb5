"""How much a trained model's loss rises when it is denied an input or its graph."""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from glhg_jax.data.batch import PAD
from glhg_jax.data.dialogue import Context, contexts
from glhg_jax.inference.likelihood import reply_nll
from glhg_jax.inference.predictor import Predictor
from glhg_jax.metrics.intervals import Estimate, ratio_estimate
from glhg_jax.supporter import Supporter

_NEWEST_TURNS = 2
_Case = tuple[str, Predictor, Sequence[Context], Sequence[str]]


def _with_situations(points: Sequence[Context], situations: Sequence[str]) -> list[Context]:
    changed = {
        id(point.dialogue): dataclasses.replace(point.dialogue, situation=text)
        for point, text in zip(points, situations, strict=True)
    }
    return [dataclasses.replace(point, dialogue=changed[id(point.dialogue)], stand_in=None) for point in points]


def _others_situations(points: Sequence[Context]) -> list[str]:
    """Each dialogue gets that of the one half the list away."""
    own = {id(point.dialogue): point.situation for point in points}
    swapped = dict(zip(own, np.roll(np.array(list(own.values()), object), len(own) // 2), strict=True))
    return [swapped[id(point.dialogue)] for point in points]


def _newest_only(point: Context) -> Context:
    turns = point.dialogue.turns[max(0, point.end - _NEWEST_TURNS) : point.end + 1]
    return contexts(dataclasses.replace(point.dialogue, turns=turns, situation=point.situation), 0)[-2]


def _without_graph(predictor: Predictor) -> Predictor:
    """With its gates shut, a residual graph passes the nodes on as they are."""
    shut = jax.tree.map_with_path(
        lambda path, x: jnp.zeros_like(x) if (path[0].key, path[-1].key) == ("reasoner", "gate") else x,
        predictor.params,
    )
    return Predictor(predictor.manifest, shut, predictor.mesh)


def _cases(predictor: Predictor, points: Sequence[Context], intentions: Sequence[str]) -> Iterator[_Case]:
    model = predictor.manifest.config.model
    if model.use_situation:
        yield "no_situation", predictor, _with_situations(points, [""] * len(points)), intentions
        yield "another_situation", predictor, _with_situations(points, _others_situations(points)), intentions
    if model.use_intention:
        yield "no_intention", predictor, points, [""] * len(points)
    if "gate" in predictor.params.get("reasoner", {}).get("layer_0", {}):
        yield "no_graph", _without_graph(predictor), points, intentions
    yield "no_older_history", predictor, list(map(_newest_only, points)), intentions


def analyse(supporter: Supporter, points: Sequence[Context]) -> dict[str, Estimate]:
    """The `loss` in nats per token, and its change in each case that applies to the model."""
    predictor, manifest = supporter.predictor, supporter.predictor.manifest
    intentions, batch = supporter.inputs(points)
    tokens = (batch.target[:, bool(manifest.strategies) :] != PAD).sum(1)
    numbers = np.cumsum([point.dialogue is not before.dialogue for before, point in pairwise([points[0], *points])])
    whole = reply_nll(manifest, predictor.score(batch))
    found = {"loss": ratio_estimate(whole, tokens, numbers)}
    for name, scorer, changed, given in _cases(predictor, points, intentions):
        denied = reply_nll(manifest, scorer.score(manifest.encoder()(changed, given), name))
        found[name] = ratio_estimate(denied - whole, tokens, numbers)
    return found
