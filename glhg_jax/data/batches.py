"""Which examples share a batch, and how many tokens a batch must have room for."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from glhg_jax.data.batch import PAD, Capacity

Plan = Int[np.ndarray, "batches rows"]
# Each example's real encoder and decoder positions.
Loads = Int[np.ndarray, "examples 2"]
_OPEN_GROUPS = 64
# A group's tokens attend as one sequence, so unrelated examples slow each other down.
_TOKENS_PER_GROUP = 2048
_MOST_CAPACITIES, _STEPS_PER_CAPACITY = 8, 60


def _at(loads: Loads, rows: np.ndarray) -> np.ndarray:
    """An empty slot weighs nothing."""
    return loads[rows] * (rows != PAD)[..., None]


def plan_epoch(loads: Loads, batch_size: int, seed: tuple[int, ...]) -> Plan:
    """Every example once, in random batches that hold nearly equal numbers of tokens. PAD marks an empty slot.

    The model computes on real tokens only, in buffers sized for the fullest batch, so even batches waste the least.
    The shuffled examples are handed out in rounds of one per batch, the longest of a round to the lightest batch.
    """
    random, count = np.random.default_rng(seed), len(loads)
    batches = math.ceil(count / batch_size)
    shuffled = random.permutation(np.concatenate([np.arange(count), np.full(batches * batch_size - count, PAD)]))
    plan, held = np.empty((batches, batch_size), np.int64), np.zeros((batches, 2), np.int64)
    for column, group in enumerate(shuffled.reshape(batch_size, batches)):
        side = (batch_size - column) % 2  # Rounds even out the encoder and the decoder in turn.
        longest_first = group[np.argsort(-_at(loads, group)[:, side], kind="stable")]
        plan[np.argsort(held[:, side], kind="stable"), column] = longest_first
        held += _at(loads, plan[:, column])
    # With fewer examples than a few batches hold, empty slots could fill one whole.
    return random.permutation(plan) if (plan != PAD).any(1).all() else np.sort(shuffled).reshape(batch_size, batches).T


def capacity_for(needs: Loads, multiple: int = 16) -> Capacity:
    """Room for the most that any of these batches needs."""
    return Capacity(*(multiple * max(1, math.ceil(tokens / multiple)) for tokens in needs.max(0)))


class Planner:
    """Makes batches that hold nearly equal numbers of tokens, so that one capacity suits them all."""

    # Packing compiles for the data's own lengths, which only a job of this many batches repays.
    batches_to_pack = 8

    def __init__(self, loads: Loads) -> None:
        self.loads = loads

    def epoch(self, batch_size: int, rows_per_device: int, seed: tuple[int, ...], *, training: bool = True) -> Plan:
        return plan_epoch(self.loads, batch_size, seed)

    def needs(self, plan: Plan, rows_per_device: int) -> Loads:
        """For each batch, the most tokens that one device gets at once."""
        return self._held(plan.reshape(-1, rows_per_device)).reshape(len(plan), -1, 2).max(1)

    def _held(self, groups: Plan) -> Loads:
        return _at(self.loads, groups).sum(1)

    def capacities(self, needs: Loads, steps: int) -> list[Capacity]:
        """One for each of the first `steps` batches. Each different capacity is compiled apart."""
        return [capacity_for(needs)] * steps


class SharingPlanner(Planner):
    """For a model that computes once the tokens with which an example starts as the one before it does.

    It keeps a dialogue's examples side by side on one device, and leaves slots empty rather than divide them.
    `sequences` are the token arrays that are shared in this way.
    """

    batches_to_pack = 2

    def __init__(self, loads: Loads, sequences: Sequence[Int[np.ndarray, "examples length"]]) -> None:
        super().__init__(loads)
        self._sequences = sequences

    def _shared(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The tokens that each example of `after` has in common with its example of `before`."""
        parts = (slice(start, start + 4096) for start in range(0, len(after), 4096))
        counts = [
            sum(common_start(take(x, before[part]), take(x, after[part])).sum(1) for x in self._sequences)
            for part in parts
        ]
        return np.concatenate([np.zeros(0, np.int64), *counts])

    def _held(self, groups: Plan) -> Loads:
        held = super()._held(groups)
        held[:, 0] -= self._shared(groups[:, :-1].ravel(), groups[:, 1:].ravel()).reshape(len(groups), -1).sum(1)
        return held

    def _runs(self, most: int) -> list[tuple[range, int]]:
        """Consecutive examples that each share most of the one before, with their tokens. None has over `most`."""
        tokens, rows = self.loads[:, 0], np.arange(len(self.loads))
        shared = np.concatenate([[0], self._shared(rows[:-1], rows[1:])])
        starts = np.flatnonzero(2 * shared <= np.roll(tokens - self.loads[:, 1], 1))
        runs = (
            range(first, min(first + most, stop))
            for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True)
            for first in range(start, stop, most)
        )
        return [(run, int(tokens[run].sum() - shared[run[1:]].sum())) for run in runs]

    def epoch(self, batch_size: int, rows_per_device: int, seed: tuple[int, ...], *, training: bool = True) -> Plan:
        """Each run, in random order, joins the first of the newest groups that has room. A group is one device's."""
        random, runs = np.random.default_rng(seed), self._runs(rows_per_device)
        most_tokens = math.inf if training else _TOKENS_PER_GROUP
        groups: list[list[int]] = []
        held: list[int] = []
        for run, tokens in (runs[index] for index in random.permutation(len(runs))):
            fitting = (
                index
                for index in range(max(0, len(groups) - _OPEN_GROUPS), len(groups))
                if len(groups[index]) + len(run) <= rows_per_device and held[index] + tokens <= most_tokens
            )
            if (index := next(fitting, len(groups))) == len(groups):
                groups.append([])
                held.append(0)
            groups[index] += run
            held[index] += tokens
        per_batch = batch_size // rows_per_device
        plan = np.full((math.ceil(len(groups) / per_batch) * per_batch, rows_per_device), PAD)
        for row, index in zip(plan, random.permutation(len(groups)).tolist(), strict=False):
            row[: len(groups[index])] = groups[index]
        return plan.reshape(-1, batch_size)

    def capacities(self, needs: Loads, steps: int) -> list[Capacity]:
        """Dialogues differ too much in length for one capacity, so a long job has several."""
        sizes, found = min(_MOST_CAPACITIES, math.ceil(steps / _STEPS_PER_CAPACITY)), dict[int, Capacity]()
        for alike in np.array_split(np.argsort(needs[:steps, 0], kind="stable"), sizes):
            found |= dict.fromkeys(alike.tolist(), capacity_for(needs[alike]))
        return [found[step] for step in range(steps)]


def common_start(before: Any, tokens: Any) -> Any:
    """Marks the tokens with which each row starts as its row of `before` does. Takes NumPy or JAX arrays."""
    return ((tokens != before) | (tokens == PAD)).cumsum(-1) == 0


def take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """One field's rows, with padding throughout the empty slots."""
    taken = array[rows]
    taken[rows == PAD] = False if array.dtype == bool else PAD
    return taken
