import math
import subprocess
import sys
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.base.errors import UserError
from glhg_jax.config import TABLE_MODES, SelectionConfig
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.metrics.text import rouge_l
from glhg_jax.selection import scores
from glhg_jax.selection.selector import Selector
from tests.causality.knowledge import small_reranker

STRESSED = ["Because of my fears, I have been stressed out."]
log_probs = st.lists(st.floats(-200, 0), min_size=1, max_size=8)
texts = st.lists(st.lists(st.sampled_from("abcd"), max_size=5).map(" ".join), min_size=1, max_size=8)


def select(method, history, replies, per_token=None, stock=frozenset(), **settings):
    reranker = small_reranker() if method.endswith(TABLE_MODES) else ""
    per_token = per_token or [-1 - 0.1 * rank for rank in range(len(replies))]
    candidates = [Candidate(text, 8 * score, 8) for text, score in zip(replies, per_token, strict=True)]
    return Selector(SelectionConfig(method, reranker, **settings), stock).select(
        [Dialogue(tuple(Turn(text, True) for text in history))], [candidates]
    )[0]


@pytest.mark.parametrize("mode", TABLE_MODES)
class TestCausalModes:
    def test_the_slides_first_case(self, mode):
        replies = ["Are you OK?", "Are you OK? Don't paint the fence.", "Are you OK? Don't work too hard."]
        selection = select(mode, STRESSED, replies)
        link = selection.links[2]
        assert (selection.index, selection.links[:2]) == (2, (None, None))
        assert (link.cause, link.effect, link.cause_in) == ("work hard", "be stressed out", "reply")

    def test_an_unrelated_history_changes_nothing(self, mode):
        assert select(mode, ["I bought a bicycle."], ["Are you OK?", "Don't work too hard."]).index == 0

    def test_advice_matches_a_cause_but_never_an_effect(self, mode):
        assert select(mode, STRESSED, ["I see.", "Don't relieve stress.", "You should relieve stress."]).index == 2

    def test_an_event_does_not_match_its_negation(self, mode):
        replies = ["I see.", "You must be tired."]
        assert select(mode, ["I can't sleep."], replies).index == 1
        assert select(mode, ["I can sleep."], replies).index == 0

    def test_repeating_the_history_earns_nothing(self, mode):
        selection = select(mode, ["I work too hard and I am stressed out."], ["I see.", "You are stressed out."])
        assert selection.links == (None, None)

    def test_only_the_papers_rule_lets_a_link_rescue_an_unlikely_reply(self, mode):
        turn = STRESSED, ["I see.", "Don't work too hard."], [-3, -3.6]
        assert select(mode, *turn, strength=1).index == (mode != "kernel")
        assert select(mode, *turn, strength=1, max_override=0.5).scores == pytest.approx((-3, -3.1))

    def test_candidates_with_no_events_keep_their_order(self, mode):
        selection = select(mode, STRESSED, ["I see.", "Oh no.", "", "Hm."], [-2, -1, -3, -2.5])
        assert (selection.index, selection.scores) == (0, (-2, -2, -3, -3))

    def test_old_turns_do_not_count(self, mode):
        history, replies = [*STRESSED, "Oh.", "Yes."], ["I see.", "Don't work too hard."]
        assert [select(mode, history, replies, history_turns=turns).index for turns in (2, 3)] == [0, 1]
        assert select(mode, [], replies).index == 0


def test_consensus_takes_the_central_reply_and_a_link_can_move_it():
    replies = ["Cats purr.", "Are you OK?", "Are you OK now?", "Are you OK? Don't work too hard."]
    assert select("consensus", STRESSED, replies).index == 1
    assert select("consensus+exact", STRESSED, replies).index == 3


@given(texts)
def test_consensus_matches_a_plain_loop(replies):
    expected = [fmean(rouge_l(reply.split(), other.split(), beta=1) for other in replies) for reply in replies]
    found = scores.consensus([Candidate(reply, -1, 1) for reply in replies])
    assert list(map(math.exp, found)) == pytest.approx(expected)


@given(texts)
def test_specific_without_penalties_is_expected_rouge_l(replies):
    expected = [fmean(rouge_l(reply.split(), other.split()) for other in replies) for reply in replies]
    found = select("specific", replies, replies, stock_penalty=0, echo_penalty=0).scores
    assert list(map(math.exp, found)) == pytest.approx(expected)


def test_specific_passes_over_stock_phrases():
    replies = ["I am sorry to hear that.", "I am sorry to hear that.", "I am sorry about your dog."]
    stock = frozenset(["i am", "am sorry", "sorry to", "to hear", "hear that"])
    free, charged = (select("specific", [], replies, stock=stock, stock_penalty=weight) for weight in (0, 0.7))
    assert (free.index, charged.index) == (0, 2)
    assert [a - b for a, b in zip(free.scores, charged.scores, strict=True)] == pytest.approx([0.7, 0.7, 0.7 * 2 / 5])


def test_specific_passes_over_an_echo_that_consensus_takes():
    history = ["I have never tried meditation before bed.", "Oh?", "No."]
    replies = ["I have never tried meditation before bed.", "Have you tried meditation before?", "I have never slept."]
    assert select("consensus", history, replies).index == 0 != select("specific", history, replies).index
    assert select("specific", history, replies, echo_penalty=0).index == 0


def test_a_link_can_move_specific_too():
    replies = ["Cats purr.", "Are you OK?", "Are you OK now?", "Are you OK? Don't work too hard."]
    assert select("specific", STRESSED, replies).index != 3 == select("specific+exact", STRESSED, replies).index


@given(log_probs)
def test_best_keeps_the_first_whatever_the_log_probabilities(values):
    assert select("best", STRESSED, ["a"] * len(values), values).index == 0


@given(st.floats(-50, 0), st.floats(0, 1e9), st.floats(0, 1e3), st.floats(0, 10), st.floats(0, 5))
def test_a_link_never_hurts_and_its_gain_is_bounded(score, lift, more, strength, bound):
    weaker, stronger = (scores.with_link(score, value, strength, bound) for value in (lift, lift + more))
    assert score <= weaker <= stronger <= min(0, score + bound)


def test_the_papers_formula():
    assert scores.with_link(-3, lift=16, strength=0.5, max_override=9) == -1.5


def test_metrics_of_the_1_best_row_and_of_a_reranked_one():
    histories, replies = [STRESSED, ["I lost my job."]], ["Don't work too hard.", "You need money."]
    corpus = list(zip(histories, replies, strict=True))
    kept, moved = (select(method, STRESSED, ["I see.", replies[0]]) for method in ("best", "exact"))
    plain = Selector(SelectionConfig()).metrics(histories, replies, replies, [kept, kept], corpus)
    assert plain == pytest.approx({"reranked": 0, "parroted": 0, "pmi": 1, "nist": plain["nist"]})
    echoes = Selector(SelectionConfig()).metrics(histories, [replies[0], "I lost my job too."], replies, [kept], corpus)
    assert echoes["parroted"] == 50
    selector = Selector(SelectionConfig("best", small_reranker()))
    full = selector.metrics(histories, replies, replies, [kept, moved], corpus)
    assert full == pytest.approx(plain | {"reranked": 50, "extrema": 1})


@pytest.mark.parametrize(
    "setting",
    [
        {"method": "mbr"},
        {"threshold": 0},
        {"strength": math.nan},
        {"history_turns": 0},
        {"min_lift": 1},
        {"prior": 0},
        {"stock_penalty": -1},
        {"echo_penalty": math.inf},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(UserError, match=f"select.{next(iter(setting))}"):
        SelectionConfig(**setting)


def test_impossible_requests_are_refused():
    with pytest.raises(UserError, match="needs --reranker"):
        Selector(SelectionConfig("kernel"))
    with pytest.raises(UserError, match=r"needs a model with a stock_phrases\.json"):
        Selector(SelectionConfig("specific"))
    with pytest.raises(UserError, match="at most 256"):
        select("consensus", [], ["a"] * 257)
    with pytest.raises(UserError, match="no candidate"):
        select("best", [], [])


def test_selection_without_causality_loads_neither_spacy_nor_jax():
    code = "import sys, glhg_jax.selection.selector; print({'spacy', 'jax'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_fresh_passes_over_the_supporters_own_words_and_not_the_seekers():
    turns = (Turn("What is the hardest part?", False), Turn("I sit in the car all day.", True))
    replies = ["What is the hardest part?", "You sit in the car all day.", "Tell me more."]
    candidates = [Candidate(text, -8 - rank, 8) for rank, text in enumerate(replies)]
    (selection,) = Selector(SelectionConfig("fresh", echo_penalty=1), None).select([Dialogue(turns)], [candidates])
    assert (selection.index, selection.scores) == (1, (-2, -9 / 8, -10 / 8))
