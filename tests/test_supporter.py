import pytest

from glhg_jax import Supporter, UserError, predictor
from glhg_jax.data.corpus import SAMPLE
from glhg_jax.data.readers import read_dialogues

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
