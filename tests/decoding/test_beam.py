import dataclasses
from functools import partial

import jax
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.data.batch import PAD, Batch
from glhg_jax.decoding.beam import best_continuations
from glhg_jax.decoding.rules import Rules, Settings
from glhg_jax.decoding.search import search
from tests.oracles import SMALL, load_plain, random_tokens, random_torch_model

# Model-written.
SUBJECTS = ["I lost my job", "My sister moved away", "The exam went badly", "We argued again"]
ENDINGS = [" and <mask>.", ", so I <mask> every day.", " because <mask>", ". <mask> What should I do now?"]


def ours(model, params, source, rules, beams, settings):
    empty = source[:, :0]
    batch = Batch(source, source < PAD, empty, empty, empty, source[:, 0], source[:, 0])
    compiled = jax.jit(partial(search, model=model, rules=rules, method="beam", count=beams))
    found = compiled(params, model.for_decoding(params), batch, settings)[0]
    return [[row[row != PAD].tolist() for row in rows] for rows in np.asarray(found.tokens)], np.asarray(found.log_prob)


def theirs(model, source, rules, beams, settings):
    config = transformers.GenerationConfig(
        num_beams=beams,
        num_return_sequences=beams,
        length_penalty=settings.length_penalty,
        min_new_tokens=settings.min_length,
        max_new_tokens=settings.max_length,
        no_repeat_ngram_size=rules.no_repeat_ngram,
        repetition_penalty=rules.repetition_penalty,
        suppress_tokens=list(rules.banned),
        early_stopping=False,
        eos_token_id=rules.end,
        pad_token_id=rules.banned[0],
        decoder_start_token_id=rules.prefix[0],
        return_dict_in_generate=True,
        output_scores=True,
    )
    model.generation_config = config
    source, prefix = torch.tensor(source), torch.tensor([rules.prefix] * len(source))
    output = model.generate(source.clamp(min=0), config, attention_mask=source != PAD, decoder_input_ids=prefix)
    rows = [row[len(rules.prefix) :] for row in output.sequences.tolist()]
    rows = [row[: row.index(rules.end) + 1] if rules.end in row else row for row in rows]
    log_probs = output.sequences_scores.numpy() * np.array([len(row) for row in rows]) ** settings.length_penalty
    return [rows[start : start + beams] for start in range(0, len(rows), beams)], log_probs.reshape(-1, beams)


def assert_same_lists(torch_model, folder, source, rules, beams, settings):
    model, params = load_plain(folder)
    rules = dataclasses.replace(rules, prefix=model.architecture.prefix)
    found, log_probs = ours(model, params, source, rules, beams, settings)
    expected, expected_log_probs = theirs(torch_model, source, rules, beams, settings)
    assert found == expected
    np.testing.assert_allclose(log_probs, expected_log_probs, atol=2e-3)
    return found


def test_same_n_best_as_transformers_on_bart_base(bart_base):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bart_base)
    encoded = tokenizer([a + b for a, b in zip(SUBJECTS, ENDINGS, strict=True)], padding=True, return_tensors="np")
    source = np.where(encoded["attention_mask"], encoded["input_ids"], PAD)
    reference = transformers.BartForConditionalGeneration.from_pretrained(bart_base)
    rules = Rules((), 2, (1, 0, 3), 50265, range(0), 3, 24)
    assert len(assert_same_lists(reference, bart_base, source, rules, 4, Settings(0, 1.0, 1.0, 1.0, 5, 24))) == 4


@pytest.mark.parametrize(
    ("family", "beams", "ngram", "penalty", "shortest"),
    [("bart", 5, 2, 0.65, 0), ("blenderbot", 3, 3, 2.0, 4), ("blenderbot-small", 10, 0, 0.0, 2)],
)
def test_same_n_best_as_transformers(tmp_path, family, beams, ngram, penalty, shortest):
    reference = random_torch_model(family, **SMALL)
    reference.final_logits_bias[0, 2] += 3.0  # So that beams end, at different steps.
    reference.save_pretrained(tmp_path)
    rules, settings = Rules((), 2, (3, 0, 1), 101, range(0), ngram, 14), Settings(0, 1.0, 1.0, penalty, shortest, 12)
    rules = dataclasses.replace(rules, repetition_penalty=1.0 if ngram else 1.3)
    found = assert_same_lists(reference, tmp_path, random_tokens(101)[0], rules, beams, settings)
    assert len({len(reply) for replies in found for reply in replies}) > 1


@given(st.integers(0, 2**16), st.sampled_from([30, 1000]))
def test_block_top_k_is_exact(seed, vocab):
    random = np.random.default_rng(seed)
    so_far, log_probs = random.standard_normal((2, 3), np.float32), random.standard_normal((2, 3, vocab), np.float32)
    totals, beams, tokens = map(np.asarray, jax.jit(best_continuations, static_argnums=2)(so_far, log_probs, 6))
    every = (so_far[..., None] + log_probs).reshape(2, -1)
    np.testing.assert_array_equal(totals, -np.sort(-every)[:, :6])
    np.testing.assert_array_equal(np.take_along_axis(every, beams * vocab + tokens, 1), totals)
