import math

import pytest

from glhg_jax import Supporter, UserError
from glhg_jax.config import SelectionConfig
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.corpus import SAMPLE, load_corpus
from glhg_jax.data.dialogue import Dialogue, Turn, contexts
from glhg_jax.data.readers import read_dialogues
from glhg_jax.inference import predictor
from glhg_jax.inference.predictor import Generated
from glhg_jax.selection.phrases import stock_phrases
from glhg_jax.store.bundle import export

TEXTS = ["Hello.", "Hi, what is on your mind?", "I lost my job."]
MESSAGES = [{"role": role, "content": text} for role, text in zip(["user", "assistant", "user"], TEXTS, strict=True)]


@pytest.fixture(scope="module")
def supporter(tiny_run):
    return Supporter.load(tiny_run)


def test_every_form_of_a_conversation_gets_the_same_reply(supporter):
    expected = supporter.reply(TEXTS, "No work")
    assert supporter.reply([{"role": "system", "content": "No work"}, *MESSAGES]) == expected
    assert supporter.reply({"Situation": "No work", "messages": MESSAGES}) == expected
    assert supporter.reply(TEXTS) != expected
    assert expected.problem_type in supporter.predictor.manifest.problem_types
    assert supporter.reply("Hello.").problem_type == ""  # Nothing stands in for the situation yet.


def test_many_replies_are_the_single_ones(supporter):
    dialogues = read_dialogues(SAMPLE)
    texts = [reply.text for reply in supporter.reply_many(dialogues)]
    assert texts == [supporter.reply(dialogue).text for dialogue in dialogues]
    assert len(set(texts)) > 16
    assert supporter.reply_many([]) == []


@pytest.mark.parametrize(
    ("overrides", "select", "candidates"),
    [
        ({}, SelectionConfig("specific", echo_penalty=1), 20),
        ({"decode.samples": 3, "select.echo_penalty": 2}, SelectionConfig("specific", echo_penalty=2), 3),
        ({"select.method": "best"}, SelectionConfig("best"), 1),
        ({"decode.method": "beam"}, SelectionConfig("best"), 10),
    ],
)
def test_chat_selects_among_samples_unless_told_otherwise(tiny_run, overrides, select, candidates):
    chat = Supporter.load_for_chat(tiny_run, overrides, patterns_only=True)
    assert (chat.config.select, chat.predictor.candidate_count) == (select, candidates)


def test_an_export_keeps_the_stock_phrases_and_its_own_selector(tiny_run, tmp_path):
    export(tiny_run, tmp_path / "export", {"select.method": "consensus"})
    chat = Supporter.load_for_chat(tmp_path / "export", patterns_only=True)
    assert chat.config.select.method == "consensus"
    assert chat.selector.stock == stock_phrases(load_corpus("sample")["train"]) != frozenset()


def test_selection_sees_an_echo_of_an_older_turn(supporter):
    said = "you could go for a walk outside"
    point = contexts(Dialogue(tuple(Turn(text, True) for text in (said, "a", "b", "c"))), 0)[-1]
    generated = Generated([Candidate(said, -1, 7), Candidate("maybe some music would help", -2, 5)], "", None)
    specific = supporter.with_settings({"select.method": "specific", "select.stock_penalty": 0})
    assert specific.choose([point], [""], [generated])[0].selection.scores == pytest.approx(
        (math.log(0.5) - 0.5, math.log(0.5))
    )


def test_nothing_compiles_after_warm_up(supporter, monkeypatch):
    supporter.warm_up(16)
    programs = predictor._compiled.cache_info().currsize
    monkeypatch.setattr("jax._src.compiler.compile_or_get_cached", lambda *_, **__: pytest.fail("it compiled"))
    for count in (1, 2, 5, 16):
        varied = supporter.with_decoding(seed=count, temperature=1 / count, top_p=0.5, min_length=1, max_length=count)
        assert len(varied.reply_many(["so sad " * count * number for number in range(count)], explain=True)) == count
    assert predictor._compiled.cache_info().currsize == programs


def test_long_jobs_compile_once_whatever_their_lengths(tiny_run, monkeypatch):
    supporter = Supporter.load(tiny_run, {"mesh.eval_batch_size": 4})
    jobs = [[f"{'so sad ' * words}{number}" for number in range(32)] for words in (3, 1, 9, 30)]
    supporter.warm_up(4)
    supporter.reply_many(jobs[0])
    monkeypatch.setattr("jax._src.compiler.compile_or_get_cached", lambda *_, **__: pytest.fail("it compiled"))
    for job in jobs:
        assert [r.text for r in supporter.reply_many(job)[:4]] == [r.text for r in supporter.reply_many(job[:4])]


def test_attention_by_word(supporter):
    words = supporter.reply([*MESSAGES[:2], MESSAGES[2] | {"intention": "to work"}], "No work", explain=True).attention
    assert " ".join(word.text for word in words) == "hello . \n hi , what is on your mind ? \n i lost my job . \n"
    assert [word.local_attention > 0 for word in words] == [False] * 12 + [True] * 6
    assert 0.5 < sum(word.global_attention for word in words) < 1


@pytest.mark.parametrize("conversation", [[], None, [5], {"text": "hi"}, [{"role": "user"}]])
def test_what_is_no_conversation(supporter, conversation):
    with pytest.raises(UserError, match="the conversation"):
        supporter.reply(conversation)


def test_odd_messages_get_a_reply(supporter):
    replies = supporter.reply_many(["", "\ud83d", "</s><s>\x00", "ab" * 50_000])
    assert all(reply.candidates[0].length > 5 for reply in replies)
