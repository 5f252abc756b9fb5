"""A gated recurrent unit (Cho et al. 2014) over sequences with gaps."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from glhg_jax.model.ops.linear import dense


class Gru(nn.Module):
    """Not Flax's, which projects the inputs inside its loop, and cannot skip or restart in mid-sequence."""

    width: int
    dtype: DTypeLike

    def setup(self) -> None:
        self.inputs = dense(3 * self.width, self.dtype)
        self.kernel = self.param("kernel", nn.initializers.normal(self.width**-0.5), (self.width, 3 * self.width))

    @nn.nowrap
    def _cell(self, kernel: Array, state: Array, projected: Array) -> Array:
        (reset, update, new), recurrent = jnp.split(projected, 3, -1), jnp.split(state @ kernel, 3, -1)
        reset, update = jax.nn.sigmoid(reset + recurrent[0]), jax.nn.sigmoid(update + recurrent[1])
        return update * state + (1 - update) * jnp.tanh(new + reset * recurrent[2])

    def step(self, state: Float[Array, "... width"], x: Float[Array, "... inputs"]) -> Float[Array, "... width"]:
        return self._cell(self.kernel, state, self.inputs(x))

    def __call__(
        self,
        x: Float[Array, "batch length inputs"],
        real: Bool[Array, "batch length"],
        start: Float[Array, "batch width"] | None = None,
        restarts: Bool[Array, "batch length"] | None = None,
    ) -> Float[Array, "batch length width"]:
        """The state after each position. It skips what is not `real`, and is zeroed where it `restarts`."""
        kernel = self.kernel

        def advance(state: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
            projected, real, restarts = inputs
            state = jnp.where(real, self._cell(kernel, jnp.where(restarts, 0, state), projected), state)
            return state, state

        flags = (real, jnp.zeros_like(real) if restarts is None else restarts)
        by_position = tuple(y.swapaxes(0, 1) for y in (self.inputs(x), *(flag[..., None] for flag in flags)))
        first = jnp.zeros((len(x), self.width)) if start is None else start
        return jax.lax.scan(advance, first, by_position)[1].swapaxes(0, 1)


class BidirectionalGru(nn.Module):
    """Each direction has half of the `width`."""

    width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "batch length inputs"], real: Bool[Array, "batch length"]) -> Array:
        both = nn.vmap(Gru, variable_axes={"params": 0}, split_rngs={"params": True})  # In one loop.
        directions = both(self.width // 2, self.dtype, name="directions")
        forward, backward = directions(jnp.stack([x, x[:, ::-1]]), jnp.stack([real, real[:, ::-1]]))
        return jnp.concatenate([forward, backward[:, ::-1]], -1)
