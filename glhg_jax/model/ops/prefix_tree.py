"""Examples' tokens as one sequence per device, in which a start that neighbouring examples share stands once."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int, Shaped

from glhg_jax.data.batch import PAD
from glhg_jax.data.batches import common_start


class PrefixTree(NamedTuple):
    """A group is the examples of one device or, with no capacity, one example. A token's past lies in earlier slots.

    Examples have one column per token of their sequences, side by side, and `slots` says where each column's token
    is. `owner` and `column` say where each slot's token came from, and `first` is the column of its sequence's start.
    """

    tokens: Int[Array, "groups slots"]
    owner: Int[Array, "groups slots"]
    column: Int[Array, "groups slots"]
    first: Int[Array, "groups slots"]
    slots: Int[Array, "groups examples columns"]
    used: Int[Array, " groups"]

    @classmethod
    def of(
        cls, sequences: Sequence[Int[Array, "batch length"]], capacity: int | None, mesh: Mesh | None
    ) -> "PrefixTree":
        """Each of the `sequences` has padding only at its end."""
        groups = len(sequences[0]) if capacity is None else mesh.size if mesh else 1
        grouped = [x.reshape(groups, len(x) // groups, x.shape[1]) for x in sequences]
        shared = [common_start(jnp.roll(x, 1, 1).at[:, 0].set(PAD), x) for x in grouped]
        tokens = jnp.concatenate(grouped, 2)
        own = ((tokens != PAD) & ~jnp.concatenate(shared, 2)).reshape(groups, -1)
        counts, size = own.cumsum(1), min(capacity or own.shape[1], own.shape[1])
        # A shared token is in the slot of the nearest earlier example that owns its column.
        slots = jax.lax.cummax(jnp.where(own, counts - 1, PAD).reshape(tokens.shape), 1)
        places = jax.vmap(jnp.searchsorted, (0, None))(counts, jnp.arange(1, size + 1)).clip(max=own.shape[1] - 1)
        owner, column = divmod(places, tokens.shape[2])
        lengths = [x.shape[1] for x in sequences]
        first = jnp.asarray(np.repeat(np.cumsum([0, *lengths[:-1]]), lengths))[column]
        found = jnp.take_along_axis(tokens.reshape(groups, -1), places, 1).clip(0)
        return cls(found, owner, column, first, jnp.where(tokens != PAD, slots, PAD), counts[:, -1])

    @property
    def positions(self) -> Int[Array, "groups slots"]:
        return self.column - self.first

    def holds(self) -> Bool[Array, "groups examples slots"]:
        """The slots of each example's tokens."""
        return jnp.take_along_axis(self.slots, self.column[:, None], 2) == jnp.arange(self.column.shape[1])

    def visible(self, start: int, stop: int) -> Bool[Array, "groups queries stop"]:
        """Which of the slots before `stop` each slot from `start` to `stop` attends to: itself and its own past."""
        own = jnp.take_along_axis(self.holds()[..., :stop], self.owner[:, start:stop, None], 1)
        same_sequence = self.first[:, start:stop, None] == self.first[:, None, :stop]
        return own & same_sequence & (jnp.arange(stop) <= jnp.arange(start, stop)[:, None])

    def read(self, x: Shaped[Array, "groups slots width"], columns: Int[Array, "batch wanted"]) -> Array:
        """Each example's entries of `x` at these columns. Past the capacity they are NaN, as `Packing`'s are."""
        slots = jnp.take_along_axis(self.slots, columns.reshape(*self.slots.shape[:2], -1), 2, mode="clip")
        found = jax.vmap(lambda rows, index: rows.at[index].get(mode="fill", fill_value=jnp.nan))(x, slots.clip(0))
        return found.reshape(*columns.shape, x.shape[-1])
