import dataclasses

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.base.hub import Repository
from glhg_jax.config import DataConfig, ModelConfig
from glhg_jax.data.batch import PAD
from glhg_jax.data.batches import Planner, capacity_for, plan_epoch
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import Dialogue, Turn, contexts, targets
from glhg_jax.data.examples import ExampleEncoder
from glhg_jax.data.readers import read_dialogues
from glhg_jax.data.tokenizer import learn_tokenizer
from glhg_jax.pretrained.tokenizer_files import pretrained_tokenizer

WORDS = ["one", "two", "three", "four", "five"]


def in_five_dialogues(text):
    return [Dialogue((Turn(f"{text} {number}", True),)) for number in range(5)]


TOKENIZER = learn_tokenizer(in_five_dialogues(" ".join(WORDS)), 300)
ENCODE = ExampleEncoder(DataConfig("", 10, 5, 4, 4), ModelConfig(), TOKENIZER, ["job"], {})
texts = st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join)
turn_lists = st.lists(st.builds(Turn, texts, st.booleans()), min_size=1, max_size=6).map(tuple)


def spelled(row):
    return " ".join(TOKENIZER.backend.id_to_token(token).lstrip("Ġ") for token in row[row != PAD])


def test_an_example_by_hand():
    turns = (Turn("one one one one", False), Turn("two", True), Turn("three four", True), Turn("five", False))
    dialogue = Dialogue((*turns, Turn("one two three four five", False)), "five four three two", "job")
    points = targets([dialogue], 0)
    assert [point.end for point in points] == [3, 4]
    batch = ENCODE(points, ["two", "two"])
    assert spelled(batch.history[1]) == "<s> one </s> two </s> three four </s> five </s>"
    assert spelled(batch.history[1][batch.last_utterance[1]]) == "three four </s>"
    assert spelled(batch.situation[1]) == "<s> five four three </s>"
    assert spelled(batch.intention[1]) == "<s> two </s>"
    assert list(map(spelled, batch.target)) == ["five </s>", "one two three four"]
    assert batch.problem_type.tolist() == [0, 0]


@given(turn_lists, turn_lists, turn_lists)
def test_no_later_turn_leaks_into_an_example(past, future, other_future):
    points = [contexts(Dialogue(past + later), 3)[len(past) - 1] for later in (future, other_future)]
    assert points[0].utterance == points[1].utterance
    batch = ENCODE(points, ["", ""])
    for field in (batch.history, batch.last_utterance, batch.situation):
        np.testing.assert_array_equal(field[0], field[1])


def test_the_first_substantial_message_stands_in_for_a_situation():
    dialogue = Dialogue(
        (Turn("one", True), Turn("two two two", False), Turn("five five five", True), Turn("a b c", True))
    )
    assert [point.situation for point in contexts(dialogue, 3)] == ["", "", "five five five", "five five five"]
    assert contexts(dialogue, 0)[-1].situation == ""
    assert contexts(dataclasses.replace(dialogue, situation="two"), 3)[-1].situation == "two"


@given(st.integers(1, 200), st.sampled_from([1, 2, 4, 16]), st.integers(0, 9))
def test_a_plan_holds_every_example_once_and_fits_its_capacity(count, size, seed):
    loads = np.random.default_rng(seed).integers(1, 99, (count, 2))
    plan = plan_epoch(loads, size, (seed,))
    assert sorted(plan[plan != PAD]) == list(range(count))
    assert plan.shape == (-(-count // size), size)
    assert (plan != PAD).any(1).all()
    assert ((loads[plan] * (plan != PAD)[..., None]).sum(1) <= capacity_for(Planner(loads).needs(plan, size))).all()


def test_batches_are_even_and_differ_between_epochs():
    loads = np.random.default_rng(0).integers(3, [170, 40], (8000, 2))
    first, second = (plan_epoch(loads, 16, (0, epoch)) for epoch in range(2))
    assert (loads[first].sum(1).max(0) < 1.1 * loads[first].sum(1).mean(0)).all()
    assert not set(map(frozenset, first)) & set(map(frozenset, second))


def test_a_learnt_vocabulary_is_repeatable_and_writes_ordinary_text():
    text = "i'm sorry (really), but my parents' house isn't sold. ok? café :)"
    first, second = (learn_tokenizer(in_five_dialogues(text), 330) for _ in range(2))
    assert first.backend.to_str() == second.backend.to_str()
    assert first.decode(first.encode([text.upper().replace("'", "\u2019")])[0]) == text
    assert not {first.start, first.end} & set(first.encode(["<s> </s>"])[0])


def test_a_learnt_vocabulary_holds_no_name_number_or_rare_word():
    rare = Dialogue((Turn(f"call zorblat on 5550142 {'ab' * 135_000} " * 2, True),))
    learnt = learn_tokenizer([*in_five_dialogues("Priya is tired, Priya 你好 room 48213"), *[rare] * 9], 8000)
    pieces = [learnt.backend.decode([token]).strip() for token in range(4, learnt.size)]
    assert {"tired", "room", "好"} <= set(pieces)
    assert all(piece in "is tired room" for piece in pieces if len(piece) > 1 and piece.isascii())
    assert learnt.decode(learnt.encode(["Priya: 你好吗 5550142"])[0]) == "priya: 你好吗 5550142"


@pytest.mark.parametrize("files", [["tokenizer.json"], ["vocab.json", "merges.txt"]])
def test_bart_tokens_are_those_of_transformers(bart_base, tmp_path, files):
    for name in files:
        (tmp_path / name).symlink_to(Repository("facebook/bart-base").fetch(name))
    ours, theirs = (
        pretrained_tokenizer(Repository(str(tmp_path)), "bart", 50265),
        transformers.AutoTokenizer.from_pretrained(bart_base),
    )
    text = "I can\u2019t sleep — it's 3:40, naïve me 😊"
    assert ours.encode([text]) == [theirs.encode(text, add_special_tokens=False)]
    assert ours.decode(ours.encode([text + " </s><mask>"])[0]) == text + " </s><mask>"
    assert ours.control_tokens == (0, 1, 3, 50264)


class TestEsconv:
    @pytest.fixture(scope="class")
    @staticmethod
    def corpus(shared_data):
        return load_corpus(str(shared_data / "esconv"))

    @pytest.fixture(scope="class")
    @staticmethod
    def tokenizer(shared_data):
        return pretrained_tokenizer(Repository(str(shared_data / "blenderbot_small")), "blenderbot-small", 54944)

    def test_published_counts(self, corpus, tokenizer):
        points = {split: targets(dialogues, 0) for split, dialogues in corpus.items()}
        assert {split: len(p) for split, p in points.items()} == {"train": 12271, "validation": 2621, "test": 2801}
        assert sum(point.utterance is None for p in points.values() for point in p) == 48
        assert len({dialogue.problem_type for dialogue in corpus["train"]}) == 12
        batch = ExampleEncoder(DataConfig(), ModelConfig(), tokenizer, [], {})(points["test"], [""] * 2801)
        assert (batch.target != PAD).sum() == 56025

    def test_blenderbot_tokens_are_those_of_transformers(self, corpus, tokenizer, shared_data):
        theirs = transformers.BlenderbotSmallTokenizer.from_pretrained(shared_data / "blenderbot_small")
        said = [turn.text for dialogue in corpus["validation"] + corpus["test"] for turn in dialogue.turns]
        assert tokenizer.encode(said) == [theirs.convert_tokens_to_ids(theirs.tokenize(text)) for text in said]

    def test_blenderbot_inputs_keep_punctuation_and_typed_specials(self, tokenizer):
        (tokens,) = tokenizer.encode_inputs(["I\u2019m part-time. __end__ __START__"])
        assert not set(tokens) & {0, 1, 2, 3}
        assert tokenizer.decode(tokens).startswith("i'm part - time.")
        assert set(tokenizer.control_tokens) >= {0, 1, 3, 4}

    def test_raw_layout(self, shared_data):
        dialogues = read_dialogues(shared_data / "esconv" / "raw_layout_sample.json")
        assert len(dialogues) == 12
        assert dialogues[0].turns[1:3] == (Turn("How are you?", True), Turn("hi", False, "other"))
