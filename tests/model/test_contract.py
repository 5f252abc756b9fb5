"""What every generator must do, whether it is built in or registered."""

import dataclasses
from functools import partial

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from glhg_jax import Supporter
from glhg_jax.config import GENERATORS, REASONERS
from glhg_jax.data.batch import PAD, PADDED, Capacity
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.decoding.rules import Settings
from glhg_jax.decoding.search import search
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.inference.predictor import Predictor
from glhg_jax.store.saved import write_export
from glhg_jax.training.origin import new_model
from tests import decoder_only
from tests.extensions import no_extensions, register_all
from tests.tiny import CONFIG, random_params

MODELS = [
    *(("glhg", reasoner) for reasoner in (*REASONERS.built_in, "noted")),
    ("guided", "graph"),
    *((name, "none") for name in (*GENERATORS.built_in, "recurrent", "stepped") if name not in ("glhg", "guided")),
    *(("gpt2", "graph"), ("llama", "none")),
]


def with_extras(dialogue):
    turns = tuple(dataclasses.replace(turn, extras={"note": turn.text[-9:]}) for turn in dialogue.turns)
    return dataclasses.replace(dialogue, turns=turns, extras={"emotion_type": "fear"})


@pytest.fixture(scope="module", params=MODELS, ids="-".join)
def case(request, tmp_path_factory):
    """A predictor with random weights, and a batch for it whose examples differ in length."""
    with no_extensions():
        register_all()
        settings = dict(zip(("model.generator", "model.reasoner"), request.param, strict=True))
        if (family := request.param[0]) in decoder_only.FAMILIES:
            decoder_only.write_checkpoint(folder := tmp_path_factory.mktemp(family), family)
            settings |= decoder_only.SETTINGS | {"model.generator": "glhg", "model.backbone": str(folder)}
        corpus, mesh = load_corpus("sample"), make_mesh()
        manifest, _ = new_model(CONFIG.updated(settings), corpus, targets(corpus["train"], 0), mesh)
        points = targets([corpus["train"][0], with_extras(corpus["train"][1])], 0)[1::2]
        batch = manifest.encoder()(points, ["to be heard"] * len(points))
        yield Predictor(manifest, random_params(manifest.model()), mesh), batch


def tightest(model, batch):
    return Capacity(*map(int, model.planner(batch).needs(batch.row[None], len(batch.row))[0]))


@partial(jax.jit, static_argnums=(0, 3))
def _apply(model, params, batch, capacity):
    return model.apply({"params": params}, batch, capacity)


def score(predictor, batch, capacity=PADDED):
    return _apply(predictor.manifest.model(), predictor.params, batch, capacity)


def test_stepping_equals_teacher_forcing(case):
    predictor, batch = case
    model, rules, count = predictor.manifest.model(), predictor.manifest.rules(), 3

    @jax.jit
    def decode(params):
        options = {"model": model, "rules": rules, "count": count, "capacity": tightest(model, batch)}
        inputs = params, model.for_decoding(params), batch, Settings(np.uint32(0), 1.0, 1.0, 1.0, 2, 8)
        return [search(*inputs, method=method, **options).hypotheses for method in ("sample", "beam")]

    for found in jax.device_get(decode(predictor.params)):
        assert all(len({tuple(reply) for reply in replies}) == count for replies in found.tokens)
        for rank in range(count):
            nll = score(predictor, batch._replace(target=found.tokens[:, rank])).token_nll.sum(1)
            np.testing.assert_allclose(-nll, found.log_prob[:, rank], atol=2e-3)


def test_packed_equals_padded(case):
    predictor, batch = case
    capacity = tightest(predictor.manifest.model(), batch)
    assert capacity.decoder < batch.target.size
    padded, packed = score(predictor, batch), score(predictor, batch, capacity)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), padded, packed)
    np.testing.assert_array_equal(padded.token_nll > 0, batch.target != PAD)


def test_an_export_reloads(case, tmp_path):
    predictor, batch = case
    write_export(tmp_path, predictor.manifest, flatten_dict(predictor.params, sep="/"))
    reloaded = Supporter.load(tmp_path).predictor
    assert reloaded.manifest.model() == predictor.manifest.model()
    np.testing.assert_array_equal(score(reloaded, batch).token_nll, score(predictor, batch).token_nll)
