"""Paired bootstrap intervals over dialogues, whose turns are not independent of each other."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glhg_jax.metrics.further import cider, meteor, unigram_f1
from glhg_jax.metrics.generations import Generation, likelihood_counts, perplexity, strategy_metrics
from glhg_jax.metrics.systems import System
from glhg_jax.metrics.text import diversity_metrics, overlap_metrics, tally, words

RESAMPLES = 2000
# Resamples of fewer dialogues cover the truth far less often than 95% of the time, and those of one have no width.
FEWEST_DIALOGUES = 5
Interval = tuple[float, float]
# Each score, with its bootstrap draws where it has any.
Draws = dict[str, tuple[float, np.ndarray | None]]


class Estimate(NamedTuple):
    """A score, and its difference from the first system's, each with a 95% interval where there can be one."""

    value: float
    interval: Interval | None = None
    difference: float | None = None
    difference_interval: Interval | None = None

    @property
    def clear_sign(self) -> int:
        """1 or -1 where the difference's interval lies wholly above or below zero, and otherwise 0."""
        low, high = np.round(self.difference_interval or (0, 0), 9)  # A sum's rounding error is no difference.
        return int(low > 0) - int(high < 0)


class Tallied(NamedTuple):
    """A system's `counts` have a row for each example, and add up over any of them. `whole` scores do not."""

    counts: np.ndarray
    whole: dict[str, float]


def _right_and_labelled(true: str, predicted: str) -> tuple[bool, bool]:
    labelled = bool(true and predicted)
    return labelled and true == predicted, labelled


def _counts(generation: Generation, reply: list[str], reference: list[str]) -> list[float]:
    problem = _right_and_labelled(generation.true_problem_type, generation.problem_type)
    strategy = _right_and_labelled(generation.true_strategy, generation.predicted_strategy)
    means = meteor([reply], [reference]), unigram_f1([reply], [reference]), 1
    return [*likelihood_counts(generation), *problem, *strategy, *means, *tally(reply, reference)]


def _metrics(totals: np.ndarray) -> dict[str, float]:
    """The scores that these totals define."""
    nll, tokens, right_problems, problems, right_strategies, strategies, meteors, f1s, examples, *overlap = (
        totals.tolist()
    )
    scores = {
        "ppl": perplexity(nll, tokens),
        **overlap_metrics(overlap),
        "meteor": 100 * meteors / examples,
        "unigram_f1": 100 * f1s / examples,
        "problem_accuracy": 100 * right_problems / problems if problems else None,
        "strategy_accuracy": 100 * right_strategies / strategies if strategies else None,
    }
    return {name: value for name, value in scores.items() if value is not None}


def tallied(generations: Sequence[Generation]) -> Tallied:
    replies, references = [words(g.reply) for g in generations], [words(g.reference) for g in generations]
    # Distinct counts a repeated dialogue's n-grams once, so resampling would only push it down.
    diversity = {name: value for name, value in diversity_metrics(replies).items() if "textbook" not in name}
    # CIDEr weighs an n-gram by its uses in all the references.
    whole = strategy_metrics(generations) | diversity | {"cider": 100 * cider(replies, references)}
    return Tallied(np.array(list(map(_counts, generations, replies, references, strict=True)), float), whole)


def dialogue_names(systems: Sequence[System]) -> list[str]:
    """Each example's dialogue, or nothing where no system names them all."""
    return next(filter(all, ([generation.dialogue for generation in system.generations] for system in systems)), [])


def dialogue_numbers(systems: Sequence[System]) -> np.ndarray:
    """Each example's dialogue. Where no system names them, every example is its own."""
    return np.unique(dialogue_names(systems) or range(len(systems[0].generations)), return_inverse=True)[1]


def _dialogue_totals(counts: np.ndarray, dialogues: np.ndarray) -> np.ndarray:
    numbers = np.unique(dialogues, return_inverse=True)[1]
    totals = np.zeros((numbers.max() + 1, counts.shape[1]))
    np.add.at(totals, numbers, counts)
    return totals


def dialogue_scores(generations: Sequence[Generation]) -> dict[str, dict[str, float]]:
    """Each dialogue's own scores, by its name."""
    sizes = Counter(generation.dialogue for generation in generations)
    numbers = {name: number for number, name in enumerate(sizes)}
    totals = _dialogue_totals(tallied(generations).counts, np.array([numbers[g.dialogue] for g in generations]))
    return {name: {"examples": size} | _metrics(row) for (name, size), row in zip(sizes.items(), totals, strict=True)}


def resample(scores: Tallied, dialogues: np.ndarray, resamples: int = RESAMPLES) -> Draws:
    """The seed is fixed, so every system is scored on the same resamples."""
    totals, random = _dialogue_totals(scores.counts, dialogues), np.random.default_rng(0)
    count, support = len(totals), Counter(name for row in totals for name in _metrics(row))
    times_drawn = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(resamples))
    draws = [_metrics(times @ totals) for times in times_drawn] if count >= FEWEST_DIALOGUES else []
    found: Draws = {
        name: (value, np.array([d.get(name, np.nan) for d in draws]) if support[name] >= FEWEST_DIALOGUES else None)
        for name, value in _metrics(totals.sum(0)).items()
    }
    return found | {name: (value, None) for name, value in scores.whole.items() if name not in found}


def _interval(draws: np.ndarray) -> Interval:
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return float(low), float(high)


def ratio_estimate(amounts: np.ndarray, sizes: np.ndarray, dialogues: np.ndarray) -> Estimate:
    """The total of the examples' `amounts` over that of their `sizes`."""
    totals = _dialogue_totals(np.stack([amounts, sizes], 1), dialogues)
    drawn = totals[np.random.default_rng(0).integers(len(totals), size=(RESAMPLES, len(totals)))].sum(1)
    interval = _interval(drawn[:, 0] / drawn[:, 1]) if len(totals) >= FEWEST_DIALOGUES else None
    return Estimate(float(amounts.sum() / sizes.sum()), interval)


def paired(results: Sequence[Draws], systems: Sequence[System], base: int = 0) -> list[dict[str, Estimate]]:
    """Each system's scores, with their differences from those of the system at `base`."""
    token_counts = [[generation.tokens for generation in system.generations] for system in systems]
    estimates: list[dict[str, Estimate]] = [{} for _ in results]
    for index, result in enumerate(results):
        for name, (value, draws) in result.items():
            estimate = Estimate(value, None if draws is None else _interval(draws))
            other_vocabulary = name == "ppl" and token_counts[index] != token_counts[base]
            if index != base and name in results[base] and not other_vocabulary:
                base_value, base_draws = results[base][name]
                interval = None if draws is None or base_draws is None else _interval(draws - base_draws)
                estimate = estimate._replace(difference=value - base_value, difference_interval=interval)
            estimates[index][name] = estimate
    return estimates


def _over_runs(runs: Sequence[Draws], random: np.random.Generator, resamples: int) -> Draws:
    """The mean of one model's training runs. Each draw of dialogues is paired with a draw of runs."""
    shares = random.multinomial(len(runs), [1 / len(runs)] * len(runs), resamples).T / len(runs)
    means: Draws = {}
    for name in (name for name in runs[0] if all(name in run for run in runs)):
        values, draws = zip(*(run[name] for run in runs), strict=True)
        means[name] = float(np.mean(values)), None if any(d is None for d in draws) else (shares * draws).sum(0)
    return means


def compare(systems: Sequence[System], resamples: int = RESAMPLES) -> list[dict[str, Estimate]]:
    return compare_groups([[system] for system in systems], resamples)


def compare_groups(groups: Sequence[Sequence[System]], resamples: int = RESAMPLES) -> list[dict[str, Estimate]]:
    """A group is one model's runs with several seeds, which are resampled too, independently per group."""
    dialogues, random = dialogue_numbers([system for group in groups for system in group]), np.random.default_rng(1)
    results = [
        _over_runs([resample(tallied(run.generations), dialogues, resamples) for run in group], random, resamples)
        for group in groups
    ]
    return paired(results, [group[0] for group in groups])
