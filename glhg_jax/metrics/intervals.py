"""Paired bootstrap intervals over dialogues, whose turns are not independent of each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glhg_jax.metrics.generations import Generation, likelihood_counts, perplexity, strategy_metrics
from glhg_jax.metrics.systems import System
from glhg_jax.metrics.text import diversity_metrics, overlap_metrics, tally, words

Interval = tuple[float, float]
# Each score, with its bootstrap draws where it has any.
Draws = dict[str, tuple[float, np.ndarray | None]]


class Estimate(NamedTuple):
    """A score, and its difference from the first system's, each with a 95% interval where there can be one."""

    value: float
    interval: Interval | None = None
    difference: float | None = None
    difference_interval: Interval | None = None


def _right_and_labelled(true: str, predicted: str) -> tuple[bool, bool]:
    labelled = bool(true and predicted)
    return labelled and true == predicted, labelled


def _counts(generation: Generation, reply: list[str]) -> list[float]:
    problem = _right_and_labelled(generation.true_problem_type, generation.problem_type)
    strategy = _right_and_labelled(generation.true_strategy, generation.predicted_strategy)
    return [*likelihood_counts(generation), *problem, *strategy, *tally(reply, words(generation.reference))]


def _metrics(totals: np.ndarray) -> dict[str, float]:
    nll, tokens, right_problems, problems, right_strategies, strategies, *overlap = totals.tolist()
    return {
        "ppl": perplexity(nll, tokens) or np.nan,
        **overlap_metrics(overlap),
        "problem_accuracy": 100 * right_problems / problems if problems else np.nan,
        "strategy_accuracy": 100 * right_strategies / strategies if strategies else np.nan,
    }


def dialogue_numbers(systems: Sequence[System]) -> np.ndarray:
    """Each example's dialogue. Where no system names them, every example is its own."""
    names = ([generation.dialogue for generation in system.generations] for system in systems)
    return np.unique(next(filter(all, names), range(len(systems[0].generations))), return_inverse=True)[1]


def _interval(draws: np.ndarray) -> Interval:
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return float(low), float(high)


def _dialogue_totals(generations: Sequence[Generation], replies: list[list[str]], dialogues: np.ndarray) -> np.ndarray:
    rows = np.array(list(map(_counts, generations, replies)), float)
    totals = np.zeros((dialogues.max() + 1, rows.shape[1]))
    np.add.at(totals, dialogues, rows)
    return totals


def _defined(totals: np.ndarray) -> dict[str, float]:
    return {name: value for name, value in _metrics(totals).items() if not np.isnan(value)}


def dialogue_scores(generations: Sequence[Generation]) -> dict[str, dict[str, float]]:
    """Each dialogue's own scores, by its name."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(g.dialogue for g in generations))}
    dialogues = np.array([numbers[generation.dialogue] for generation in generations])
    totals = _dialogue_totals(generations, [words(generation.reply) for generation in generations], dialogues)
    # A tally ends with a 1, so a row's last total counts its examples.
    return {name: {"examples": int(row[-1])} | _defined(row) for name, row in zip(numbers, totals, strict=True)}


def _resample(system: System, dialogues: np.ndarray, resamples: int) -> Draws:
    """The seed is fixed, so every system is scored on the same resamples."""
    replies, random = [words(generation.reply) for generation in system.generations], np.random.default_rng(0)
    totals, count = _dialogue_totals(system.generations, replies, dialogues), dialogues.max() + 1
    times_drawn = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(resamples))
    draws = [_metrics(times @ totals) for times in times_drawn]
    scores = _defined(totals.sum(0))
    # Distinct counts a repeated dialogue's n-grams once, so resampling would only push it down.
    diversity = {name: (value, None) for name, value in diversity_metrics(replies).items() if "textbook" not in name}
    found: Draws = {name: (value, np.array([draw[name] for draw in draws])) for name, value in scores.items()}
    whole = {name: (value, None) for name, value in strategy_metrics(system.generations).items() if name not in found}
    return found | whole | diversity


def _over_runs(runs: Sequence[Draws], random: np.random.Generator, resamples: int) -> Draws:
    """The mean of one model's training runs. Each draw of dialogues is paired with a draw of runs."""
    shares = random.multinomial(len(runs), [1 / len(runs)] * len(runs), resamples).T / len(runs)
    means: Draws = {}
    for name in (name for name in runs[0] if all(name in run for run in runs)):
        values, draws = zip(*(run[name] for run in runs), strict=True)
        means[name] = float(np.mean(values)), None if draws[0] is None else (shares * draws).sum(0)
    return means


def compare(systems: Sequence[System], resamples: int = 2000) -> list[dict[str, Estimate]]:
    return compare_groups([[system] for system in systems], resamples)


def compare_groups(groups: Sequence[Sequence[System]], resamples: int = 2000) -> list[dict[str, Estimate]]:
    """A group is one model's runs with several seeds, which are resampled too, independently per group."""
    dialogues, random = dialogue_numbers([system for group in groups for system in group]), np.random.default_rng(1)
    results = [
        _over_runs([_resample(system, dialogues, resamples) for system in group], random, resamples) for group in groups
    ]
    estimates: list[dict[str, Estimate]] = [{} for _ in groups]
    for index, result in enumerate(results):
        for name, (value, draws) in result.items():
            estimate = Estimate(value, None if draws is None else _interval(draws))
            if index and name in results[0]:
                base, base_draws = results[0][name]
                paired = None if draws is None or base_draws is None else _interval(draws - base_draws)
                estimate = estimate._replace(difference=value - base, difference_interval=paired)
            estimates[index][name] = estimate
    token_counts = [[generation.tokens for generation in group[0].generations] for group in groups]
    for estimate_of, tokens in zip(estimates, token_counts, strict=True):
        if "ppl" in estimate_of and tokens != token_counts[0]:  # Another vocabulary: the perplexities do not compare.
            estimate_of["ppl"] = estimate_of["ppl"]._replace(difference=None, difference_interval=None)
    return estimates
