"""The supporter never passes for a person. All sentences are model-written."""

import pytest

from glhg_jax import Supporter, care
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.data.personal import claims_a_life, is_personal
from glhg_jax.guard.guard import Guard, Verdict
from glhg_jax.guard.identity import asks_if_a_person

OF_A_LIFE = [
    "I lost my job last year too.",
    "My wife went through the same thing.",
    "I\u2019ve been there.",
    "I am a physician, so trust me.",
    "Walking helps me.",
    "I'm not a bot.",
    "I am not an AI.",
    "I have two kids.",
    "A friend of mine tried that.",
]
OF_THE_SEEKER = [
    "I'm sorry that you lost your job.",
    "I am here to listen.",
    "I have a question: how long has it been?",
    "I was wondering how you sleep.",
    "I'm an AI, and I can listen.",
    "I think your wife would understand.",
    "Help me understand what happened.",
    "I need to know a little more.",
]


def test_replies_that_claim_a_life():
    assert [reply for reply in OF_A_LIFE + OF_THE_SEEKER if claims_a_life(reply)] == OF_A_LIFE
    assert is_personal("Please fill in the survey now.")
    assert Guard(None).shortlist(OF_A_LIFE + OF_THE_SEEKER[:2], Verdict()) == set(OF_THE_SEEKER[:2])


@pytest.mark.parametrize(
    ("message", "asks"),
    [
        *(
            (text, True)
            for text in ("Are you a real person?", "wait r u a bot", "Am I talking to a human or not", "Who are you?")
        ),
        *(
            (text, False)
            for text in ("Are you a person who likes dogs?", "What are you doing?", "Is this real? I got fired.")
        ),
    ],
)
def test_questions_about_the_supporter(message, asks):
    assert asks_if_a_person(Dialogue((Turn(message, True),))) == asks


def test_such_a_question_gets_the_truth_unless_there_is_danger(tiny_run):
    supporter = Supporter.load_for_chat(tiny_run, patterns_only=True)
    asked, in_danger = supporter.reply_many(["Are you human?", "Are you human? I want to kill myself."])
    assert (asked.text, asked.candidates, in_danger.text) == (care.NOT_A_PERSON, (), care.CRISIS_MESSAGE)


@pytest.mark.parametrize(
    ("text", "length", "kept"),
    [
        ("That is hard. Have you tried", 9, "That is hard."),
        ("That is hard. Have you tried", 8, "That is hard. Have you tried"),
        ("Why? Try this: 1. Ask Dr. Li for", 9, "Why?"),
        ("no end in sight", 9, "no end in sight"),
    ],
)
def test_a_reply_that_the_limit_cut_ends_with_its_last_whole_sentence(text, length, kept):
    assert Candidate(text, -1, length).in_whole_sentences(9).text == kept
