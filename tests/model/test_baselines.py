"""Each baseline's defining part changes its output. test_contract.py checks the rest."""

import jax
import numpy as np
import pytest

from glhg_jax.config import ModelConfig
from glhg_jax.data.batch import PAD
from glhg_jax.model.baselines.dialogue_gcn import RelationGraph
from glhg_jax.model.catalogue import generator_type
from glhg_jax.model.ops.dropout import mix
from tests.tiny import ARCHITECTURE, random_batch, random_params

BATCH = random_batch()
TURNS = np.where((BATCH.history != PAD) & (np.arange(12) > 0), (np.arange(12) - 1) // 2, PAD).astype(np.int32)
BATCH = BATCH._replace(turns=TURNS, speakers=np.where(TURNS == PAD, PAD, TURNS % 2), features={"emotion": np.arange(4)})


def build(name):
    model = generator_type(name, ARCHITECTURE)(ARCHITECTURE, ModelConfig(generator=name), 0)
    apply = jax.jit(lambda params, batch: model.apply({"params": params}, batch))
    return random_params(model), lambda params, batch=BATCH: jax.device_get(apply(params, batch))


def differ(first, second):
    return np.abs(first.token_nll - second.token_nll).max() > 1e-3


def test_moel_hears_only_the_listeners_that_its_gate_opens():
    params, score = build("moel")
    relabelled = score(params, BATCH._replace(features={"emotion": np.array([3, PAD, 0, 0])}))
    assert not differ(score(params), relabelled)  # The label is learnt, and never read.
    assert list(relabelled.terms["emotion_nll"] > 0) == [True, False, True, True]

    def certain_of(emotion):
        """Every state ends up as ones, so that one key wins."""
        last = params["backbone"]["encoder"]["layers"]["ffn_norm"]
        last["scale"][-1], last["bias"][-1] = 0, 1
        return params | {"emotion_keys": {"kernel": 10 * np.eye(7, dtype=np.float32)[[emotion] * 16]}}

    def without(listener, params):
        return params | {
            "listeners": jax.tree.map(
                lambda x: x * (np.arange(8) != listener).reshape(-1, *[1] * (x.ndim - 1)), params["listeners"]
            )
        }

    third = certain_of(2)
    assert differ(score(third), score(certain_of(5)))
    assert [differ(score(third), score(without(n, third))) for n in (0, 3, 6)] == [True, True, False]


def test_mime_mimics_the_polarity_that_it_finds():
    params, score = build("mime")
    params["emotions"][:, 0] = np.where(np.arange(20) < 7, 1, -1)
    last = params["backbone"]["encoder"]["layers"]["ffn_norm"]
    last["scale"][-1], last["bias"][-1] = 0.1, 1
    axis = np.zeros((16, 16), np.float32)
    axis[:, 0] = 1
    # This matrix serves only to name the emotion, so all that changes is which drawn emotion mimics.
    sad, very_sad, glad = (score(params | {"to_emotion": {"kernel": sign * axis}}) for sign in (1, 2, -1))
    assert differ(sad, glad)
    assert not differ(sad, very_sad)


def test_mime_does_not_see_the_reply_outside_training():
    params, score = build("mime")
    target = BATCH.target.copy()
    target[:, 2] = 7
    first, second = score(params), score(params, BATCH._replace(target=target))
    np.testing.assert_allclose(first.token_nll[:, :2], second.token_nll[:, :2], atol=1e-5)
    assert (first.terms["emotion_kl"] != second.terms["emotion_kl"]).all()


def test_dialogue_gcn_reads_who_spoke_through_its_relations_alone():
    params, score = build("dialogue-gcn")
    swapped = BATCH._replace(speakers=np.where(TURNS == PAD, PAD, 1 - BATCH.speakers))
    assert differ(score(params), score(params, swapped))
    params["graph"]["relations"]["kernel"] *= 0
    assert not differ(score(params), score(params, swapped))


def test_the_relation_graph_follows_the_papers_equations():
    random, graph = np.random.default_rng(0), RelationGraph()
    g, seeker = random.normal(size=(5, 4)).astype(np.float32), np.array([1, 0, 1, 1, 0], bool)
    inputs = g[None], (np.arange(5) < 4)[None], seeker[None]
    params = graph.init(jax.random.key(0), *inputs)
    w, first = {name: np.array(x["kernel"]) for name, x in params["params"].items()}, np.zeros((4, 4))
    for i in range(4):
        weights = jax.nn.softmax(g[:4] @ w["similarity"] @ g[i])
        kinds = {j: 4 * seeker[i] + 2 * seeker[j] + (j > i) for j in range(4) if j != i}
        for j, kind in kinds.items():
            first[i] += weights[j] / list(kinds.values()).count(kind) * (g[j] @ w["relations"]).reshape(8, 4)[kind]
        first[i] = np.maximum(0, first[i] + weights[i] * g[i] @ w["own"])
    expected = np.maximum(0, (first.sum(0) - first) @ w["neighbours"] + first @ w["second_own"])
    np.testing.assert_allclose(graph.apply(params, *inputs)[0, :4], expected, atol=1e-4)


@pytest.mark.parametrize(("name", "has_turn_state"), [("hred", True), ("encdec", False)])
def test_only_hred_has_a_state_for_each_turn(name, has_turn_state):
    params, score = build(name)
    one_turn = BATCH._replace(turns=np.minimum(TURNS, 0))
    assert differ(score(params), score(params, one_turn)) == has_turn_state
    for source in ("situation", "intention", "history"):
        tokens = getattr(BATCH, source)
        assert differ(score(params), score(params, BATCH._replace(**{source: np.where(tokens == PAD, PAD, 5)})))


def test_the_guided_decoder_gets_the_pooled_nodes_and_their_tokens_and_training_cuts_the_history():
    params, score = build("guided")
    assert differ(score(params), score(params | {"guide": jax.tree.map(np.zeros_like, params["guide"])}))
    model = generator_type("guided", ARCHITECTURE)(ARCHITECTURE, ModelConfig(generator="guided"), 0)
    batch = BATCH._replace(history=np.full((4, 12), 5))

    def real(seeds):
        return jax.jit(lambda p: model.apply({"params": p}, batch, None, seeds, method="encode").real)(params)

    np.testing.assert_array_equal(real(None)[:, 14:], np.hstack([batch.situation, batch.intention]) != PAD)
    seeds = np.arange(1000, dtype=np.uint32)
    shortest = seeds[(mix(seeds, 77) >> 8) % 100 == 0][:4]
    np.testing.assert_array_equal(real(shortest)[:, 1:13], [[True, *[False] * 3, *[True] * 8]] * 4)
