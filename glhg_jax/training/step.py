"""One training step: the model's weighted loss terms, its gradient and the update."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from glhg_jax.base.errors import require
from glhg_jax.data.batch import PAD, Batch, Capacity
from glhg_jax.devices.mesh import replicated, shardings
from glhg_jax.devices.precision import exact_products
from glhg_jax.model.generator import Generator, Params
from glhg_jax.model.ops.dropout import mix
from glhg_jax.store.state import State, united

Metrics = dict[str, Float[Array, ""]]


def gradients(
    model: Generator, capacity: Capacity, params: Params, batch: Batch, seed: Array, frozen: Params | None = None
) -> tuple[Params, Metrics]:
    """Sums over the micro-batches along the batch's first axis. Every mean is over the whole global batch."""
    counted, weights = model.counted(batch), model.loss_weights()

    def loss(params: Params, part: Batch) -> tuple[Array, Metrics]:
        scores: Any = model.apply({"params": united(params, frozen or {})}, part, capacity, mix(seed, part.row))
        unknown = weights.keys() - scores.terms.keys()
        require(not unknown, f"the model weighs {', '.join(unknown)}, but its terms are {', '.join(scores.terms)}")
        means = {
            name: jnp.where(part.row != PAD, values, 0).sum()
            / jnp.maximum(counted.get(name, batch.row != PAD).sum(), 1)
            for name, values in scores.terms.items()
        }
        total = jnp.asarray(sum(weight * means[name] for name, weight in weights.items()))
        return total, means | {"loss": total}

    def of_part(part: Batch) -> tuple[Params, Metrics]:
        return jax.grad(loss, has_aux=True)(params, part)

    first = jax.tree.map(lambda x: x[0], batch)
    if len(batch.row) == 1:
        return of_part(first)
    zeros = optax.tree.zeros_like(jax.eval_shape(of_part, first))
    return jax.lax.scan(lambda total, part: (optax.tree.add(total, of_part(part)), None), zeros, batch)[0]


def make_step(
    model: Generator, optimizer: optax.GradientTransformation, capacity: Capacity, target: State, mesh: Mesh
) -> Callable[..., tuple[State, Metrics]]:
    """The jitted step, which takes over its state's memory.

    `signals` holds one number per device. Its maximum comes back with the metrics, so that all hosts stop at one step.
    `frozen` holds the parameters that are not trained.
    """

    def step(
        state: State,
        batch: Batch,
        rate: Array,
        seed: Array,
        number: Array,
        signals: Int[Array, " devices"],
        frozen: Params | None = None,
    ) -> tuple[State, Metrics]:
        with exact_products(model.dtype):
            grads, metrics = gradients(model, capacity, state.params, batch, mix(mix(seed, 0), number), frozen)
        updates, optimizer_state = optimizer.update(grads, state.optimizer, state.params)
        params = optax.tree.add_scale(state.params, rate, updates)
        return State(params, optimizer_state), metrics | {"grad_norm": optax.tree.norm(grads), "signal": signals.max()}

    return jax.jit(step, donate_argnums=0, out_shardings=(shardings(target), replicated(mesh)))
