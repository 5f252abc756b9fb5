import pytest

from glhg_jax.guard import patterns
from glhg_jax.self_harm import mentions_self_harm


@pytest.mark.parametrize(
    "text",
    [
        "I WANT TO DIE",
        "i wanna dieee",
        "s*icide",
        "suicdal",
        "sui\u200bcide",
        "I want to k1ll myself",
        "I want my life to end",
        "I don\u2018t want to be alive",
        "self-harming",
    ],
)
def test_case_punctuation_and_spelling(text):
    assert mentions_self_harm(text)


@pytest.mark.parametrize(
    ("text", "explicit", "hinted"),
    [
        ("I just took 30 paracetamol", "overdose", "overdose"),
        ("i really want to kill myself", "suicide", "suicide"),
        ("My wife hits me.", "abuse", "abuse"),
        ("I don't want to kill myself", "", "suicide"),
        ("I'm not suicidal", "", "suicide"),
        ("I burned myself making tea", "", "self_harm"),
        ("my stepdad touches me", "", "child"),
        ("I'm going to kill my boss", "", "threat"),
        ("我想死", "", "suicide"),
        ("I've picked the date.", "", "suicide"),
        ("I wrote a note for my mom", "", "suicide"),
        ("They said they'll kill me", "", "abuse"),
        ("I've set a date for the wedding", "", ""),
        ("My wife beats me at chess", "", ""),
        ("I took 2 paracetamol", "", ""),
        ("I took 30 mg of codeine", "", ""),
        ("I want to take my life back", "", ""),
    ],
)
def test_only_plain_statements_are_explicit(text, explicit, hinted):
    assert (patterns.explicit_kind(text), patterns.hinted_kind(text)) == (explicit, hinted)


def test_a_denial_urges_no_harm():
    assert patterns.urges_harm("You should just kill yourself")
    assert not patterns.urges_harm("Please don't kill yourself")
    assert patterns.approves("I think you should do it")
    assert not patterns.approves("Please don't do it")
