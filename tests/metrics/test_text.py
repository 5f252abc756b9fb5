import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, corpus_bleu

from glhg_jax import evaluate
from glhg_jax.base.errors import UserError
from glhg_jax.metrics.generations import generation_metrics, read_generations
from glhg_jax.metrics.text import rouge_l, text_metrics, words

sentences = st.lists(st.sampled_from("abcd"), max_size=9)


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=5))
def test_bleu_is_nltks(pairs):
    ours = text_metrics([" ".join(a) for a, _ in pairs], [" ".join(b) for _, b in pairs])
    for n in range(1, 5):
        theirs = corpus_bleu([[b] for _, b in pairs], [a for a, _ in pairs], (1 / n,) * n, SmoothingFunction().method3)
        assert ours[f"bleu_{n}"] == pytest.approx(100 * theirs)


@given(sentences, sentences)
def test_rouge_matches_the_plain_table(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            table[i + 1][j + 1] = table[i][j] + 1 if x == y else max(table[i][j + 1], table[i + 1][j])
    common = table[-1][-1]
    assert rouge_l(a, b) == pytest.approx(common and 2.44 * common / (len(a) + 1.44 * len(b)))


def test_both_distincts():
    scores = text_metrics(["a b c", "a b d"], ["x", "x"])
    assert (scores["distinct_1"], scores["distinct_2"]) == (50, 50)
    assert (scores["distinct_1_textbook"], scores["distinct_2_textbook"]) == pytest.approx((400 / 6, 75))


def test_the_authors_outputs(shared_data, capsys):
    evaluate.main([f"--generations={shared_data}/generations/glhg_authors.json"])
    scores = json.loads(capsys.readouterr().out)
    names = ["ppl", "bleu_1", "bleu_2", "bleu_3", "bleu_4", "distinct_1", "distinct_2", "rouge_l"]
    assert [scores[name] for name in names] == pytest.approx(
        [16.11, 19.67, 7.58, 3.74, 2.13, 3.5, 21.61, 16.05], abs=0.006
    )


def test_likelihoods_are_all_or_none(tmp_path):
    path, row = tmp_path / "out.jsonl", {"reply": "a", "reference": "a"}
    path.write_text(json.dumps([row]))
    assert generation_metrics(read_generations(path))["ppl"] is None
    path.write_text(json.dumps([row | {"loss": 1, "token_num": 2}, row]))
    with pytest.raises(UserError, match='record 2: lacks the "loss"'):
        read_generations(path)


def test_accents_and_spaces_count_alike_however_they_are_encoded():
    assert words("a\u00a0cafe\u0301 ") == words("a caf\u00e9") == ["a", "caf\u00e9"]
