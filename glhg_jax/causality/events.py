"""Events, and the rules that say which are too empty or too alike to be a cause and its effect."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

# With nothing to act on, these say nothing ("get it") or only keep a conversation going ("I see", "sorry to hear").
_EMPTY_VERBS = "be have do get go come make take give put keep let use try want need like feel seem sound look happen"
_FILLER_VERBS = "see hear know think understand mean guess say tell hope wish suppose believe agree help"
_FILLER_STATES = "ok okay alright fine well good great nice sure sorry glad welcome right true able"
_COURTESIES = {"thank", "appreciate"}
_TRIVIAL = {*_EMPTY_VERBS.split(), *_FILLER_VERBS.split(), *(f"be {state}" for state in _FILLER_STATES.split())}


class Event(NamedTuple):
    """A predicate and its optional arguments, each a few lower-case words.

    Pronouns are left out, so the seeker's "I", the supporter's "you" and ATOMIC's "PersonX" all agree.
    """

    predicate: str
    subject: str = ""
    object: str = ""
    modifier: str = ""
    negated: bool = False

    def __str__(self) -> str:
        parts = (self.subject, "not" if self.negated else "", self.predicate, self.object, self.modifier)
        return " ".join(filter(None, parts))

    @property
    def trivial(self) -> bool:
        return self.predicate in _COURTESIES or (self.predicate in _TRIVIAL and not self.object and not self.modifier)

    def restates(self, other: "Event") -> bool:
        """Whether both describe the same event, affirmed or denied, as "can't drink" and "drink beer" do."""
        same_object = not self.object or not other.object or _head(self.object) == _head(other.object)
        return _core(self.predicate) == _core(other.predicate) and same_object

    def generalisations(self) -> list["Event"]:
        """This event, then what it implies with less detail. The object's noun stays: "lose weight" is not "lose"."""
        choices = product((self.subject, ""), (self.object, _head(self.object)), (self.modifier, ""))
        return list(dict.fromkeys(Event(self.predicate, *arguments, self.negated) for arguments in choices))


class Mention(NamedTuple):
    """An event in a text. `advised_against` marks the "work hard" in "don't work too hard"."""

    event: Event
    advised_against: bool = False


@dataclass(frozen=True)
class Link:
    """Why a reply fits a history. `cause_in` is "history" or "reply"; the effect is in the other.

    The stored pair is the one that matched. Kernel smoothing draws on all pairs, so it names none.
    """

    cause: str
    effect: str
    cause_in: str
    lift: float
    stored_cause: str | None = None
    stored_effect: str | None = None


def _head(phrase: str) -> str:
    return phrase.rpartition(" ")[2]


def _core(predicate: str) -> str:
    """A particle changes a verb's meaning ("give up"), so it stays. That of a state ("be stressed out") is dropped."""
    return predicate.split()[1] if predicate.startswith("be ") else predicate
