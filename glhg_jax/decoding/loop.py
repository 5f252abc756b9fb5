"""The decoding loop, which gets narrower as its rows finish."""

from collections.abc import Callable
from functools import partial

import jax
from jax.sharding import Mesh
from jaxtyping import Array, Bool


def narrowing_loop[State](
    advance: Callable[[int, State], State],
    state: State,
    live: Callable[[State], Bool[Array, "batch ..."]],
    mesh: Mesh | None,
    halvings: int,
) -> State:
    """Advances until no row is `live`. `advance` is told how many live rows a device has at most.

    Most rows end long before the last. Up to `halvings` times, when half have, a loop half as wide takes over.
    """
    devices = mesh.size if mesh else 1

    def more_than(count: int, state: State) -> Bool[Array, ""]:
        return live(state).reshape(devices, -1).sum(1).max() > count

    capacities = [live(state).size // devices // 2**halved for halved in range(halvings + 1)]
    for capacity, narrower in zip(capacities, [*capacities[1:], 0], strict=True):
        state = jax.lax.while_loop(partial(more_than, narrower), partial(advance, capacity), state)
    return state
