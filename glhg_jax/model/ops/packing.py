"""Real tokens side by side, so that position-wise layers spend nothing on padding."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Int, Shaped

from glhg_jax.base.errors import require

Indices = Int[Array, "devices slots"]


def by_rows(x: Shaped[Array, "rows ..."], mesh: Mesh | None) -> Shaped[Array, "rows ..."]:
    """Pins an activation to its rows' devices, so that the compiler gathers sharded weights and not activations."""
    if mesh is None or mesh.size == 1:
        return x
    return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, PartitionSpec(mesh.axis_names)))


def _gather(x: Array, indices: Indices) -> Array:
    return jax.vmap(lambda rows, index: rows.at[index].get(mode="fill", fill_value=0))(x, indices)


@jax.custom_vjp
def _move(x: Array, indices: Indices, inverse: Indices) -> Array:
    """A one-to-one gather. Its gradient is the inverse gather, where autodiff would emit a slower scatter."""
    return _gather(x, indices)


_move.defvjp(
    lambda x, indices, inverse: (_gather(x, indices), inverse),
    lambda inverse, gradient: (_gather(gradient, inverse), None, None),
)


@dataclass(frozen=True)
class Packing:
    """Moves arrays between [batch, length, ...] and [devices, capacity, ...]. No token leaves its device.

    Tokens past the capacity are an error. Compiled code cannot raise one, so there `unpack` gives NaN throughout.
    """

    shape: tuple[int, ...]
    mesh: Mesh | None
    indices: tuple[Indices, Indices] | None
    fits: Bool[Array, " devices"] | None = None

    @classmethod
    def of(cls, real: Bool[Array, "batch length"], capacity: int | None, mesh: Mesh | None) -> "Packing":
        flat = real.reshape(mesh.size if mesh else 1, -1)
        if capacity is None or capacity >= flat.shape[1]:
            return cls(real.shape, mesh, None)
        counts, places = flat.sum(1), flat.shape[1]
        if not isinstance(counts, jax.core.Tracer):
            require(counts.max() <= capacity, f"{counts.max()} tokens exceed the capacity of {capacity}")
        # For each slot the place of its token, and for each place its slot. An index out of range reads as zero.
        real_first = jnp.argsort(~flat, stable=True)[:, :capacity]
        source = jnp.where(jnp.arange(capacity) < counts[:, None], real_first, places)
        slot = jnp.where(flat, flat.cumsum(1) - 1, capacity)
        return cls(real.shape, mesh, (source, slot), counts <= capacity)

    def pack(self, x: Shaped[Array, "batch length ..."]) -> Shaped[Array, "devices capacity ..."]:
        """Unused slots are zero."""
        if self.indices:
            source, slot = self.indices
            x = _move(x.reshape(*slot.shape, *x.shape[2:]), source, slot)
        return by_rows(x, self.mesh)

    def spread(self, x: Shaped[Array, "batch width"]) -> Shaped[Array, "devices capacity width"]:
        """Each example's vector at each of its tokens."""
        return self.pack(jnp.broadcast_to(x[:, None], (*self.shape, x.shape[-1])))

    def unpack(self, x: Shaped[Array, "devices capacity ..."]) -> Shaped[Array, "batch length ..."]:
        if self.indices:
            source, slot = self.indices
            moved = _move(x, slot, source)
            if self.fits is not None and jnp.issubdtype(x.dtype, jnp.floating):
                moved += jnp.where(self.fits, 0, jnp.nan).astype(x.dtype).reshape(-1, *[1] * (x.ndim - 1))
            x = moved.reshape(*self.shape, *x.shape[2:])
        return by_rows(x, self.mesh)
