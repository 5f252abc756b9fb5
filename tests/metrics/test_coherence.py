import math
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.metrics.coherence import nist, pmi, vector_extrema

texts = st.lists(st.sampled_from("abcdef"), max_size=4).map(" ".join)
exchanges = st.lists(st.tuples(st.lists(texts, max_size=2), texts), min_size=1, max_size=8)


def plain_pmi(history, reply, corpus):
    rows = [(" ".join(turns).split(), answer.split()) for turns, answer in corpus]

    def between(said, replied):
        both = sum(said in first and replied in second for first, second in rows)
        chance = sum(said in first for first, _ in rows) * sum(replied in second for _, second in rows) / len(rows)
        return math.log2(both / chance) if both else 0

    return fmean(
        [max([0, *(between(said, word) for said in " ".join(history).split())]) for word in reply.split()] or [0]
    )


@given(exchanges, exchanges)
def test_pmi_matches_a_plain_loop(scored, corpus):
    expected = fmean(plain_pmi(history, reply, corpus) for history, reply in scored)
    assert pmi(*zip(*scored, strict=True), corpus) == pytest.approx(expected)


def test_pmi_ignores_case_and_punctuation():
    corpus = [(["Rain!"], "Umbrella."), (["sun"], "hat"), (["sun"], "hat"), (["sun"], "hat")]
    assert pmi([["RAIN"]], ["umbrella, hat!"], corpus) == pytest.approx((2 + 0) / 2)


def test_nist_weighs_words_by_their_information():
    # Each word has log2(2 / 1) bits, and the bigram none, as "a" is always followed by "b".
    assert nist(["a b"], ["a b"]) == pytest.approx(1)
    references = ["the cat", "the dog", "the owl"]
    assert nist(["x cat", "x x", "x x"], references) > nist(["the x", "x x", "x x"], references) > 0


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=4))
def test_nist_takes_short_and_empty_texts(pairs):
    assert 0 <= nist(*zip(*pairs, strict=True)) < math.inf


def test_extrema_takes_the_value_farthest_from_zero():
    table = {"a": [1, -3], "b": [2, 1], "c": [2, -3], "d": [3, 2]}

    def vectors(words):
        return np.array([table[word] for word in words], float).reshape(-1, 2)

    scores = [
        vector_extrema([reply], [reference], vectors) for reply, reference in [("a b!", "c"), ("a b", "d"), ("", "d")]
    ]
    assert scores == pytest.approx([1, 0, 0])


def test_pmi_reads_only_the_newest_turns():
    corpus = [(["rain"], "umbrella"), (["sun"], "hat")]
    assert [pmi([["rain", *["sun"] * later]], ["umbrella"], corpus) for later in (127, 128)] == [1, 0]
