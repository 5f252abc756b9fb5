import sys

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.causality.events import Event, Mention
from glhg_jax.causality.language import Language
from glhg_jax.causality.mining import mine_pairs
from glhg_jax.causality.table import CausalTable


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Because of my fears, I have been stressed out.", ["be stressed out"]),
        ("I feel so lonely", ["be lonely"]),
        ("I can't sleep", ["not sleep"]),
        ("I can\N{RIGHT SINGLE QUOTATION MARK}t sleep", ["not sleep"]),
        ("I am not able to sleep", ["not sleep"]),
        ("I don't eat or sleep", ["not eat", "not sleep"]),
        ("I have no friends", ["not have friend"]),
        ("i can't stop crying", ["cry"]),
        ("I gave up", ["give up"]),
        ("Why don't you take a break?", ["take break"]),
        ("Have you tried talking to your boss?", ["talk to boss"]),
        ("My brother got a bad grade", ["brother get bad grade"]),
        ("I have a lot of homework", ["have homework"]),
        ("I see. Are you OK? I'm sorry to hear that. Thank you for your time.", []),
        ("", []),
    ],
)
def test_events_of_a_text(language, text, expected):
    mentions = language.mentions([text])[text]
    assert [str(mention.event) for mention in mentions] == expected
    assert not any(mention.advised_against for mention in mentions)


@pytest.mark.parametrize(
    "text",
    ["Don't work too hard.", "dont work too hard", "You shouldn't work so hard", "Try not to work too hard"],
)
def test_advice_against_names_the_event_itself(language, text):
    assert language.mentions([text])[text] == [Mention(Event("work", modifier="hard"), advised_against=True)]


def test_a_tables_phrases_meet_the_events_of_dialogue(language):
    phrases = {
        "PersonX loses PersonX's job": Event("lose", object="job"),
        "to lose a job.": Event("lose", object="job"),
        "PersonX does not get the job": Event("get", object="job", negated=True),
        "exhausted": Event("be exhausted"),
        "lonely": Event("be lonely"),
        "happiness": Event("happiness"),
    }
    assert language.phrase_events([*phrases, "PersonX takes the ___", "?", ""]) == phrases


def test_triples_take_dictionary_forms(language):
    assert language.triple_events([("dogs", "chased", "small cats")]) == [Event("chase", "dog", "small cat")]


def test_only_the_end_of_a_very_long_text_is_parsed(language):
    text = "I lost my job. " + "Well. " * 200_000 + "I can't sleep."
    assert language.mentions([text])[text] == [Mention(Event("sleep", negated=True))]


def test_mining_follows_connectives_and_nothing_else(language):
    texts = [
        "I can't sleep because I lost my job.",
        "I lost my job, so I can't sleep.",
        "I walked the dog and cooked dinner.",
        "I am so tired and I walked the dog.",
    ]
    assert mine_pairs(texts, language) == {(Event("lose", object="job"), Event("sleep", negated=True)): 2}


def test_less_detail_keeps_the_objects_noun_and_the_negation():
    forms = Event("get", "son", "good grade", "at school", True).generalisations()
    assert len(forms) == 8
    assert {(form.object, form.negated) for form in forms} == {("good grade", True), ("grade", True)}


def test_a_table_drops_trivial_and_circular_pairs():
    drink, ill = Event("drink"), Event("be ill")
    table = CausalTable.from_counts(
        {(drink, ill): 1, (drink, Event("drink", object="beer", negated=True)): 1, (Event("get"), ill): 1}
    )
    assert (table.events, table.cause.tolist(), table.effect.tolist()) == ([ill, drink], [1], [0])


def test_lift_is_joint_over_independent_probability():
    a, b, c, d = map(Event, "abcd")
    table = CausalTable.from_counts({(a, b): 1000, (a, c): 1000, (d, c): 2000})
    assert table.lift.tolist() == pytest.approx([0.25 / (0.5 * 0.25), 0.25 / (0.5 * 0.75), 0.5 / (0.5 * 0.75)])
    assert CausalTable.from_counts({(a, b): 1}).lift.tolist() == [1000]


@pytest.mark.usefixtures("language")
def test_a_missing_model_or_library_says_how_to_get_it(monkeypatch, tmp_path):
    with pytest.raises(UserError, match="python -m spacy download en_core_web_md"):
        Language(str(tmp_path / "absent"))
    with pytest.raises(UserError, match="lacks an English parser"):
        Language("blank:en")
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(UserError, match=r"pip install .*rerank"):
        Language("en_core_web_md")
