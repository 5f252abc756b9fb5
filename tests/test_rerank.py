import json

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.data.candidates import Candidate
from glhg_jax.rerank import main
from glhg_jax.selection.nbest import read_nbest
from tests.causality.knowledge import small_reranker

HISTORY, REPLIES = "I have been stressed out", ["Are you OK?", "Are you OK? Don't work too hard."]


def write(tmp_path, *records):
    path = tmp_path / "nbest.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_each_form_of_list_is_reranked_and_other_fields_pass_through(tmp_path):
    scored = [{"text": REPLIES[0], "log_prob": -5.0, "length": 5}, {"text": REPLIES[1], "log_prob": -13, "length": 12}]
    source = write(
        tmp_path,
        {"id": 0, "history": [HISTORY], "reply": REPLIES[0], "candidates": scored},
        {"id": 1, "note": "\ud83d", "history": HISTORY, "candidates": REPLIES},
        {
            "id": 2,
            "History": [{"role": "user", "content": HISTORY}],
            "Candidates": [{"Text": text} for text in REPLIES],
        },
    )
    first, second = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    main([f"--input={source}", f"--output={first}", f"--reranker={small_reranker()}"])
    rows = list(map(json.loads, first.read_text().splitlines()))
    assert [(row["id"], row["reply"], row["selected"]) for row in rows] == [(n, REPLIES[1], 1) for n in range(3)]
    assert {(row["link"]["cause"], row["link"]["effect"]) for row in rows} == {("work hard", "be stressed out")}
    assert rows[0]["candidates"][0] == scored[0] | {"score": -1, "link": None}

    main([f"--input={first}", f"--output={second}", "--select=kernel", f"--reranker={small_reranker()}"])
    assert second.read_text() == first.read_text()


def test_settings_reach_the_selector(tmp_path, capsys):
    source = write(tmp_path, {"history": HISTORY, "candidates": REPLIES})
    main([f"--input={source}", "--select=exact", f"--reranker={small_reranker()}", "--config.select.max_override=0"])
    assert json.loads(capsys.readouterr().out)["reply"] == REPLIES[0]


def test_a_missing_length_is_counted_in_words(tmp_path):
    (found,) = read_nbest(write(tmp_path, {"history": [], "candidates": [{"text": "Are you OK?", "log_prob": "-5"}]}))
    assert found.candidates == [Candidate("Are you OK?", -5, 5)]


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ("secret", "must be a list"),
        ([], "needs 1 to 256"),
        (["secret"] * 257, "needs 1 to 256"),
        (["secret" * 400], "limit of 2000"),
        ([{"log_prob": -1}], 'item 1: missing field "text"'),
        ([{"text": "secret", "log_prob": 0.9}], "at most 0"),
        ([{"text": "secret", "log_prob": float("nan")}], "at most 0"),
        ([{"text": "secret", "log_prob": "secret"}], "must be a number"),
        ([{"text": "secret", "log_prob": -1, "length": 1.5}], "whole number"),
        ([{"text": "secret", "log_prob": -1}, "secret"], "every candidate or for none"),
    ],
)
def test_a_bad_record_is_placed_but_not_quoted(tmp_path, candidates, message):
    source = write(tmp_path, {"history": "", "candidates": ["a"]}, {"history": "secret", "candidates": candidates})
    with pytest.raises(UserError, match=f"record 2.*{message}") as caught:
        main([f"--input={source}", "--select=consensus", f"--output={tmp_path / 'out'}"])
    assert "secret" not in str(caught.value)
    assert not (tmp_path / "out").exists()


def test_mistaken_flags_are_refused(tmp_path):
    source = write(tmp_path, {"history": HISTORY, "candidates": REPLIES})
    for flags, message in [
        (["--select=kernel"], "needs --reranker"),
        ([f"--output={source}"], "overwrite"),
        (["--config.decode.seed=1"], "only"),
    ]:
        with pytest.raises(UserError, match=message):
            main([f"--input={source}", *flags])
