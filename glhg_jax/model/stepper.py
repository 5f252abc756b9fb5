"""What sampling and beam search know of a model: one decoding step, for several hypotheses per dialogue."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from glhg_jax.model.ops.packing import Packing

Tokens = Int[Array, "batch hypotheses"]
Position = Int[Array, ""]


def pick(x: Array, indices: Int[Array, "batch chosen"]) -> Array:
    """For each dialogue, the hypotheses at its `indices`."""
    return jax.vmap(lambda rows, index: rows[index])(x, indices)


class Stepper:
    """It is made inside the compiled function, before the loop. Its state is any tree of arrays of fixed shapes."""

    def start(self, hypotheses: int, steps: int, *, forks: bool) -> Any:
        """The state before the first token. Without `forks`, `follow` is never called."""
        raise NotImplementedError

    def step(
        self, state: Any, tokens: Tokens, position: Position
    ) -> tuple[Float[Array, "batch hypotheses vocab"], Any]:
        """Takes in the tokens at `position`, and gives the next ones' logits and the new state."""
        raise NotImplementedError

    def step_live(self, state: Any, tokens: Tokens, position: Position, live: Packing) -> tuple[Array, Any]:
        """As `step`, with the logits of the `live` hypotheses alone, packed. A stepper may skip the others."""
        logits, state = self.step(state, tokens, position)
        return live.pack(logits), state

    def follow(self, state: Any, parents: Int[Array, "batch hypotheses"]) -> Any:
        """Has each hypothesis continue its parent. This default needs arrays that begin [batch, hypotheses]."""
        return jax.tree.map(lambda x: pick(x, parents), state)


class UncachedStepper(Stepper):
    """Runs teacher forcing again at every step. It suits any model, at a cost that grows with the reply's square."""

    def __init__(self, logits: Callable[[Int[Array, "batch length"]], Array], batch: int) -> None:
        self._logits, self._batch = logits, batch

    def start(self, hypotheses: int, steps: int, *, forks: bool) -> Int[Array, "batch hypotheses steps"]:
        return jnp.zeros((self._batch, hypotheses, steps), jnp.int32)

    def step(self, state: Array, tokens: Tokens, position: Position) -> tuple[Array, Array]:
        state = state.at[..., position].set(tokens.clip(0))
        return jax.vmap(self._logits, 1, 1)(state)[:, :, position], state
