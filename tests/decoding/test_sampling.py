import dataclasses
from functools import partial
from itertools import pairwise

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from transformers import NoRepeatNGramLogitsProcessor, RepetitionPenaltyLogitsProcessor, TopPLogitsWarper

from glhg_jax.data.batch import PAD
from glhg_jax.decoding.rules import Rules, Settings
from glhg_jax.decoding.sampling import draw_from_nucleus
from glhg_jax.decoding.search import search
from tests.tiny import random_batch, random_model

RULES = Rules(prefix=(2, 1), end=2, banned=(0, 1, 3), text_size=46, strategies=range(0), no_repeat_ngram=2, room=12)
SETTINGS = Settings(np.uint32(0), 1.0, 0.95, 1.0, 3, 12)
MODEL, PARAMS = random_model()
PARAMS["backbone"]["logits_bias"][:4] += 2  # The end and the banned tokens are tempting.
compiled = jax.jit(partial(search, model=MODEL), static_argnames=("rules", "method", "count", "halvings"))
draw_many = jax.jit(jax.vmap(draw_from_nucleus, (0, None, None)))


def decode(batch, settings=SETTINGS, rules=RULES, method="sample"):
    return jax.device_get(
        compiled(PARAMS, MODEL.for_decoding(PARAMS), batch, settings, rules=rules, method=method, count=4)[0]
    )


@pytest.mark.parametrize("top_p", [1e-6, 0.3, 0.9, 1.0])
def test_draws_follow_the_nucleus_of_transformers(top_p):
    logits = np.random.default_rng(0).standard_normal(300, np.float32)
    logits[::7] = -np.inf
    expected = TopPLogitsWarper(top_p)(None, torch.tensor(logits[None])).double().softmax(-1)[0].numpy()
    counts = np.bincount(draw_many(jax.random.split(jax.random.key(0), 20_000), logits, top_p), minlength=300)
    assert not counts[expected == 0].any()
    assert (expected > 0).sum() == 1 or chisquare(counts[expected > 0], 20_000 * expected[expected > 0]).pvalue > 0.001


@given(st.lists(st.integers(4, 7), max_size=11), st.integers(1, 4))
def test_repeats_are_banned_as_in_transformers(reply, order):
    rules = dataclasses.replace(RULES, no_repeat_ngram=order)
    sequences = np.array([[[2, 1, *reply] + [PAD] * (12 - len(reply))]])
    ours = jax.jit(Rules.apply, static_argnums=0)(rules, np.zeros((1, 1, 50)), sequences, len(reply) + 1, SETTINGS)
    theirs = NoRepeatNGramLogitsProcessor(order)(torch.tensor([reply], dtype=torch.long), torch.zeros(1, 50))
    np.testing.assert_array_equal(ours[0, 0, 4:46], theirs[0, 4:46])


@pytest.mark.parametrize("method", ["sample", "beam"])
def test_replies_obey_the_rules_and_carry_the_models_log_probability(method):
    batch = random_batch()
    found = decode(batch, method=method)
    for row in found.tokens.reshape(-1, 12):
        reply = row[row != PAD].tolist()
        assert len(reply) == 12 or (len(reply) > 3 and reply[-1] == 2)
        assert all(4 <= token < 46 for token in reply[:-1])
        assert len(set(pairwise(reply))) == len(reply) - 1
    forced = jax.tree.map(lambda x: np.repeat(x, 4, 0), batch)._replace(target=found.tokens.reshape(-1, 12))
    nll = jax.jit(MODEL.apply)({"params": PARAMS}, forced).token_nll.sum(1)
    np.testing.assert_allclose(-nll, found.log_prob.ravel(), atol=1e-4)
    assert (np.diff(found.log_prob / (found.tokens != PAD).sum(-1)) <= 1e-6).all()


@given(st.lists(st.integers(4, 9), min_size=1, max_size=11))
def test_the_repetition_penalty_is_that_of_transformers(reply):
    rules, logits = dataclasses.replace(RULES, repetition_penalty=1.3), np.sin(np.arange(50, dtype=np.float32))
    ours = rules.penalised(logits[None, None], np.array([[[2, 1, *reply] + [PAD] * (12 - len(reply))]]))
    theirs = RepetitionPenaltyLogitsProcessor(1.3)(torch.tensor([reply]), torch.tensor(logits[None]))
    np.testing.assert_allclose(ours[0], theirs, rtol=1e-6)


def test_top_k_of_one_is_greedy():
    greedy = decode(random_batch(), SETTINGS._replace(top_p=1e-6)).tokens
    np.testing.assert_array_equal(decode(random_batch(), rules=dataclasses.replace(RULES, top_k=1)).tokens, greedy)


def test_a_reply_depends_on_the_seed_and_its_own_input_only():
    batch, others = random_batch(), random_batch(seed=1)
    mixed = jax.tree.map(lambda a, b: np.concatenate([a[:3], b[:1]]), others, batch)
    np.testing.assert_array_equal(decode(batch).tokens[0], decode(mixed).tokens[3])
    assert (decode(batch).tokens != decode(batch, SETTINGS._replace(seed=np.uint32(1))).tokens).any((1, 2)).all()


@pytest.mark.parametrize(("method", "halvings"), [("sample", 2), ("beam", 1)])
def test_dropping_finished_rows_changes_none(method, halvings):
    eager_to_end = PARAMS["backbone"]["logits_bias"] + 1.5 * (np.arange(50) == RULES.end)
    params = PARAMS | {"backbone": PARAMS["backbone"] | {"logits_bias": eager_to_end}}
    run = partial(compiled, params, MODEL.for_decoding(params), random_batch(), SETTINGS, rules=RULES, count=4)
    whole = run(method=method).hypotheses
    lengths = np.sort((whole.tokens != PAD).sum(-1).ravel())
    assert lengths[7] < lengths[-1]  # So a narrower loop has work to do.
    found = run(method=method, halvings=halvings)
    np.testing.assert_array_equal(found.hypotheses.tokens, whole.tokens)
    np.testing.assert_allclose(found.hypotheses.log_prob, whole.log_prob, atol=1e-4)


def test_int8_replies_have_nearly_their_true_likelihood():
    model, batch = MODEL.clone(int8=True), random_batch()
    weights = model.for_decoding(PARAMS)
    assert weights.vocabulary.values.dtype == weights.layers[0]["ffn_in"]["kernel"].values.dtype == np.int8
    run = jax.jit(partial(search, model=model, rules=RULES, method="sample", count=1))
    found = run(PARAMS, weights, batch, SETTINGS).hypotheses
    nll = jax.jit(MODEL.apply)({"params": PARAMS}, batch._replace(target=found.tokens[:, 0])).token_nll.sum(1)
    np.testing.assert_allclose(-nll, found.log_prob[:, 0], rtol=0.02)


def test_settings_compile_nothing():
    decode(random_batch())
    programs = compiled._cache_size()
    assert (decode(random_batch(), Settings(np.uint32(3), 0.5, 0.2, 2.0, 5, 5)).tokens != PAD).sum(-1).max() == 5
    assert compiled._cache_size() == programs


@pytest.mark.parametrize("method", ["sample", "beam"])
def test_a_strategy_comes_first_and_never_the_gold_one(method):
    rules, batch = dataclasses.replace(RULES, strategies=range(46, 48)), random_batch()
    found = decode(batch, rules=rules, method=method)
    assert found.tokens.max() < 46
    np.testing.assert_array_equal(
        found.tokens, decode(batch._replace(target=batch.target * 0 + 47), rules=rules, method=method).tokens
    )
    nll = []
    for strategy in (46, 47):
        target = np.concatenate([np.full((4, 1), strategy), found.tokens[:, 0]], 1)
        nll.append(jax.jit(MODEL.apply)({"params": PARAMS}, batch._replace(target=target)).token_nll.sum(1))
    assert np.abs(np.array(nll) + found.log_prob[:, 0]).min(0).max() < 1e-4
