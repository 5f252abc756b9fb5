import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.data.batch import PAD
from glhg_jax.guard.encoder import ROW, in_batches, token_states
from glhg_jax.guard.guard import ENCODER
from glhg_jax.guard.passages import LONGEST, joined, windows

TEXTS = ["Hi", "I can\u2019t sleep, and my boss is ANGRY.", "naïve café 疲れた 😊", "so very tired " * 20, "Thanks!"]
tokens = st.lists(st.integers(200, 999), max_size=300).map(tuple)


def test_packed_passages_get_the_states_that_pytorch_gives_each_alone(guard):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model, tokenizer = (
        transformers.BertModel.from_pretrained(ENCODER),
        transformers.AutoTokenizer.from_pretrained(ENCODER),
    )
    encoder = guard.detector.encoder
    rows = encoder.pack(encoder.tokenize(TEXTS))
    states = np.asarray(jax.jit(token_states, static_argnums=0)(encoder.architecture, encoder.weights, rows))
    assert len(rows.tokens) == 2
    for index, text in enumerate(TEXTS):
        with torch.no_grad():
            expected = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]
        np.testing.assert_allclose(
            states[rows.passage == index], expected, atol=5e-4
        )  # Our layer norm's epsilon is larger.


@given(st.lists(tokens.map(lambda passage: passage[:LONGEST]), min_size=1, max_size=30))
def test_packing_and_batching_lose_no_token(guard, passages):
    batches = list(in_batches(guard.detector.encoder.pack(passages), (8, 2, 1)))
    assert {batch.tokens.shape for batch in batches} <= {(8, ROW), (2, ROW), (1, ROW)}
    packed, _, owners = (np.concatenate(field) for field in zip(*batches, strict=True))
    assert [tuple(packed[owners == index][1:-1]) for index in range(len(passages))] == passages
    assert not packed[owners == PAD].any()


@given(st.integers(0, 500), st.data())
def test_any_short_sentence_is_whole_in_some_window(length, data):
    start = data.draw(st.integers(0, length))
    found = windows(tuple(range(length)))
    assert max(map(len, found)) <= LONGEST
    assert any(set(range(start, min(length, start + 18))) <= set(window) for window in found)


@given(st.lists(tokens, min_size=1, max_size=4))
def test_joined_messages_fit_and_short_ones_stay_whole(messages):
    passage = joined(messages, 1)
    parts = [
        tuple(map(int, part.split()))
        for part in f" {' '.join(map(str, passage))} ".replace(" 1 ", " | ").replace(" 1 ", " | ").split("|")
    ]
    assert len(passage) <= LONGEST
    assert parts[-1] == messages[-1][: len(parts[-1])]
    for part, message in zip(parts, messages, strict=True):
        assert part == message or len(part) >= 14
