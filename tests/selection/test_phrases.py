import pytest
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.base.errors import UserError
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.selection.phrases import echo_shares, read_stock, stock_phrases, stock_shares, write_stock


def dialogues(count, *replies):
    said = tuple(turn for reply in replies for turn in (Turn("my secret", True), Turn(reply, False)))
    return [Dialogue((Turn(str(number), True), *said)) for number in range(count)]


def test_stock_phrases_are_the_supporters_and_from_five_different_dialogues():
    four = dialogues(4, "i'm sorry", "i'm sorry")
    assert stock_phrases(four * 3) == set()
    assert stock_phrases([*four, *dialogues(1, "I\N{RIGHT SINGLE QUOTATION MARK}m  sorry!")]) == {"i'm sorry"}


def test_a_client_with_many_dialogues_is_not_named():
    assert stock_phrases(dialogues(30, "Priya, take care. Do call 5550142", "Oh Priya")) == {"take care"}


def test_a_larger_corpus_needs_a_phrase_in_more_dialogues():
    corpus = [*dialogues(10, "take care"), *dialogues(9, "good luck"), *dialogues(1981, "yes")]
    assert stock_phrases(corpus) == {"take care"}


def test_stock_shares():
    assert stock_shares(["Take care, Ann!", "Dogs bark.", "Yes.", ""], {"take care"}) == [0.5, 0, 1, 1]


def test_an_echo_is_four_words_of_one_recent_turn():
    history = ["it was a long time ago", "I lost my job today.", "a b", "c d", "e", "f", "g"]
    replies = ["i LOST my job, too", "You lost your job today?", "a b c d", "it was a long time ago", "g", ""]
    assert echo_shares(replies, history) == [0.5, 0, 0, 0, 0, 0]


@given(st.lists(st.text("abc'", min_size=1).map("x{}x".format), min_size=4).map(" ".join), st.text())
def test_a_repeated_turn_is_all_echo_and_any_share_is_a_share(turn, other):
    repeated, share = echo_shares([turn, other], [turn])
    assert 0 <= share <= repeated == 1


def test_a_typed_phrase_is_read_as_replies_are(tmp_path):
    write_stock(path := tmp_path / "stock.json", {"I\N{RIGHT SINGLE QUOTATION MARK}m so  sorry!"})
    assert read_stock(path) == {"i'm so", "so sorry"}


def test_stock_phrases_are_stored_whole_and_damage_is_named(tmp_path):
    write_stock(path := tmp_path / "stock.json", {"très bien", "i'm sorry"})
    assert read_stock(path) == {"très bien", "i'm sorry"}
    path.write_text(path.read_text().replace('"i\'m sorry"', "3"))
    with pytest.raises(UserError, match="is damaged"):
        read_stock(path)
