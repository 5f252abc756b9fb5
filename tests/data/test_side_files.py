"""Tuples, intention tables and N-best lists, as editors leave them."""

import json

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.intentions.atomic import read_tuples
from glhg_jax.selection.nbest import read_nbest
from glhg_jax.store.intention_table import key, read_table


def test_every_tuple_is_read_whole(tmp_path):
    (tmp_path / "a.tsv").write_text(
        'head\trelation\ttail\n"X loses\na job"\txIntent\tto rest\nX eats\txIntent.\tto live\n'
    )
    assert read_tuples(tmp_path / "a.tsv") == [("X loses a job", "to rest"), ("X eats", "to live")]


def test_a_table_with_curly_apostrophes_answers_for_straight_ones(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"utterance": "I can\u2019t sleep", "intention": "to rest"}))
    table = read_table(tmp_path / "a.json")
    assert table[key("I can't sleep")] == table[key("I can\u2019t sleep")] == "to rest"


def test_a_misspelt_speaker_is_not_guessed(tmp_path):
    record = {"history": ["a", "b"], "speakers": ["seeker.", "supporter"], "candidates": ["c"]}
    (tmp_path / "a.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match="item 1: its speaker is unknown"):
        read_nbest(tmp_path / "a.json")
