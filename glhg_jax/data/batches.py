"""Which examples share a batch, and how many tokens a batch must have room for."""

import math
from collections.abc import Iterable

import numpy as np
from jaxtyping import Int

from glhg_jax.data.batch import PAD, Capacity

Plan = Int[np.ndarray, "batches rows"]
# Each example's real encoder and decoder positions.
Loads = Int[np.ndarray, "examples 2"]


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


def capacity_for(loads: Loads, plans: Iterable[Plan], rows_per_device: int, multiple: int = 16) -> Capacity:
    """Room for the most tokens that one device gets at once."""
    fullest = np.max([_at(loads, plan).reshape(-1, rows_per_device, 2).sum(1).max(0) for plan in plans], 0)
    return Capacity(*(multiple * max(1, math.ceil(tokens / multiple)) for tokens in fullest))


def take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """One field's rows, with padding throughout the empty slots."""
    taken = array[rows]
    taken[rows == PAD] = False if array.dtype == bool else PAD
    return taken
