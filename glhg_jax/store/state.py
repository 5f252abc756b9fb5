"""Parameters and optimizer state, made straight in their shards."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh

from glhg_jax.devices.mesh import place, sharded, shardings
from glhg_jax.model.generator import Generator, Params, Weights, initial_params


class State(NamedTuple):
    params: Params
    optimizer: optax.OptState


def abstract_params(model: Generator, mesh: Mesh) -> Params:
    return sharded(jax.eval_shape(lambda: initial_params(model, jax.random.key(0))), mesh)


def abstract_state(model: Generator, optimizer: optax.GradientTransformation, mesh: Mesh) -> State:
    params = abstract_params(model, mesh)
    return State(params, sharded(jax.eval_shape(optimizer.init, params), mesh))


def _with_new_tokens(array: Any, rows: int) -> Any:
    """Strategy tokens follow the vocabulary, and start as its mean."""
    if len(array) == rows:
        return array
    return np.concatenate([array, np.repeat(array.mean(0, keepdims=True), rows - len(array), 0)])


def make_params(model: Generator, target: Params, weights: Weights, seed: int = 0) -> Params:
    """Loads what `weights` has, one parameter at a time, and draws the rest at random."""
    targets = flatten_dict(target, sep="/")
    new = {path: leaf for path, leaf in targets.items() if path not in weights}

    @partial(jax.jit, out_shardings=shardings(new))
    def draw(seed: np.uint32) -> dict[str, jax.Array]:
        # The default generator takes several times as long to compile.
        drawn = flatten_dict(initial_params(model, jax.random.key(seed, impl="unsafe_rbg")), sep="/")
        return {path: drawn[path] for path in new}

    loaded = {
        path: place(_with_new_tokens(weights[path](), leaf.shape[0]), leaf)
        for path, leaf in targets.items()
        if path in weights
    }
    return unflatten_dict(loaded | (draw(np.uint32(seed)) if new else {}), sep="/")


def make_state(params: Params, optimizer: optax.GradientTransformation, target: State) -> State:
    return State(params, jax.jit(optimizer.init, out_shardings=shardings(target.optimizer))(params))
