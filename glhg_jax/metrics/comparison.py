"""What a comparison of systems finds: which is better on what, overall and on each kind of example."""

from collections import Counter
from collections.abc import Iterator, Sequence
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from glhg_jax.metrics import intervals
from glhg_jax.metrics.cases import cases_of
from glhg_jax.metrics.intervals import FEWEST_DIALOGUES, Estimate, Tallied
from glhg_jax.metrics.measures import MEASURES, present
from glhg_jax.metrics.systems import System

OTHERS = "(all others)"
_MOST_PARTS, _PART_RESAMPLES = 16, 500


class Finding(NamedTuple):
    """A statement about the system at `system`, which follows its name."""

    system: int
    text: str


class Part(NamedTuple):
    """The examples that share a label."""

    label: str
    examples: int
    estimates: list[dict[str, Estimate]]


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def commonest(counts: Counter[str], most: int) -> dict[str, str]:
    """What to call each label, commonest first, so that there are at most `most` names."""
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    return {label: label if len(ranked) <= most or rank < most - 1 else OTHERS for rank, label in enumerate(ranked)}


def _outcome(estimate: Estimate, sign: int) -> str:
    """How a system stands beside the first on one score, or "" where the two cannot be compared."""
    if estimate.difference is None or not sign:
        return ""
    if estimate.difference_interval:
        return ("unclear", "better", "worse")[estimate.clear_sign * sign]
    return ("level", "ahead", "behind")[int(np.sign(round(estimate.difference, 2))) * sign]


class Comparison:
    """Differences are from the first system. Where a name would not fit, a system goes by its letter."""

    def __init__(self, systems: Sequence[System], names: Sequence[str] | None = None) -> None:
        self.systems, self.cases = systems, cases_of(systems)
        self.names = list(names or (system.name for system in systems))
        self.letters = [ascii_uppercase[index % 26] + str(index // 26 or "") for index in range(len(systems))]
        self._dialogues = intervals.dialogue_numbers(systems)
        self._tallies = [intervals.tallied(system.generations) for system in systems]
        self._draws = [intervals.resample(scores, self._dialogues) for scores in self._tallies]
        self.estimates = intervals.paired(self._draws, systems)
        self.scores = present(self.estimates)

    def _leads(self) -> Iterator[Finding]:
        for index in range(len(self.systems)):
            others = intervals.paired(self._draws, self.systems, base=index)
            del others[index]
            won = [
                MEASURES[name].title
                for name in self.scores
                if all(name in found and found[name].clear_sign * MEASURES[name].sign < 0 for found in others)
            ]
            if won:
                yield Finding(index, f"is better than every other system on {listed(won)}.")

    def _against_first(self, index: int) -> Finding:
        found, first = self.estimates[index], self.letters[0]
        titles: dict[str, list[str]] = {}
        for name in present([found]):
            titles.setdefault(_outcome(found[name], MEASURES[name].sign), []).append(MEASURES[name].title)

        def clauses(**openings: str) -> list[str]:
            return [f"{words} on {listed(titles[kind])}" for kind, words in openings.items() if kind in titles]

        clear = clauses(better=f"better than {first}", worse=f"worse than {first}")
        sentences = ["is " + ", and ".join(clear)] if clear else [f"is not shown to be better or worse than {first}"]
        sentences += clauses(unclear="There is no clear difference")
        if untested := clauses(ahead="ahead", behind="behind", level="level"):
            sentences.append("With no interval to judge by, it is " + "; ".join(untested))
        return Finding(index, ". ".join(sentences) + ".")

    def findings(self) -> list[Finding]:
        """Better and worse are said only of a difference whose interval clears zero."""
        leads = list(self._leads()) if len(self.systems) > 2 else []
        return leads + [self._against_first(index) for index in range(1, len(self.systems))]

    def caption(self) -> str:
        count, named = self._dialogues.max() + 1, intervals.dialogue_names(self.systems)
        size = f"{len(self.cases):,} example{'s' * (len(self.cases) > 1)}"
        sentences = [size + (f" in {count:,} dialogue{'s' * int(count > 1)}." if named else ".")]
        if count < FEWEST_DIALOGUES:
            sentences.append(f"There are no intervals, which need at least {FEWEST_DIALOGUES} dialogues.")
        else:
            sentences.append(
                f"Brackets are 95% bootstrap intervals over {'dialogues' if named else 'examples'}, and * marks a"
                f" paired difference from {self.letters[0]} whose interval clears zero. They leave out the variance"
                " between training runs, and for equal systems about 1 difference in 20 is marked by chance."
            )
            if not named:
                sentences.append("The outputs name no dialogues, so the intervals may be too narrow.")
        if any("ppl" in found and found["ppl"].difference is None for found in self.estimates[1:]):
            sentences.append("Perplexities are compared only within one vocabulary.")
        return " ".join(sentences)

    def _part(self, label: str, chosen: np.ndarray) -> Part:
        draws = [
            intervals.resample(Tallied(scores.counts[chosen], {}), self._dialogues[chosen], _PART_RESAMPLES)
            for scores in self._tallies
        ]
        return Part(label, int(chosen.sum()), intervals.paired(draws, self.systems))

    def _parts(self, labels: Sequence[str], names: dict[str, str]) -> list[Part]:
        named = np.array([names.get(label, "") for label in labels], object)
        return [self._part(name, named == name) for name in dict.fromkeys(names.values())]

    def breakdowns(self) -> dict[str, list[Part]]:
        """By each kind of label that divides the examples. An example without the label is in no part."""
        strategies, problems = [c.strategy for c in self.cases], [c.problem_type for c in self.cases]
        stages = {case.stage: case.stage for case in sorted(self.cases, key=lambda c: c.turn or 0) if case.stage}
        kinds = {
            "strategy": (strategies, commonest(Counter(filter(None, strategies)), _MOST_PARTS)),
            "turn": ([case.stage for case in self.cases], stages),
            "problem type": (problems, commonest(Counter(filter(None, problems)), _MOST_PARTS)),
        }
        return {kind: self._parts(labels, names) for kind, (labels, names) in kinds.items() if len(names) > 1}
