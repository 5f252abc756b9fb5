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
from glhg_jax.store.base_weights import is_frozen

_MATRICES = ("kernel", "embedding", "output")


class State(NamedTuple):
    """What training changes. Under an adapter that leaves out the backbone's own weights."""

    params: Params
    optimizer: optax.OptState


def divided(model: Generator, params: Params) -> tuple[Params, Params]:
    """The parameters that are trained, and those that are frozen."""
    flat = flatten_dict(params, sep="/")
    frozen = {path: flat.pop(path) for path in list(flat) if is_frozen(path, model.architecture)}
    return unflatten_dict(flat, sep="/"), unflatten_dict(frozen, sep="/")


def united(trained: Params, frozen: Params) -> Params:
    return unflatten_dict(flatten_dict(trained) | flatten_dict(frozen))


def abstract_params(model: Generator, mesh: Mesh) -> Params:
    """A frozen matrix is held in the products' dtype, since no small update has to add up in it."""
    trained, frozen = divided(model, jax.eval_shape(lambda: initial_params(model, jax.random.key(0))))
    frozen = jax.tree.map_with_path(
        lambda path, x: x.update(dtype=model.dtype) if path[-1].key in _MATRICES else x, frozen
    )
    return sharded(united(trained, frozen), mesh)


def abstract_state(model: Generator, optimizer: optax.GradientTransformation, mesh: Mesh) -> State:
    params = divided(model, abstract_params(model, mesh))[0]
    return State(params, sharded(jax.eval_shape(optimizer.init, params), mesh))


def _with_new_tokens(array: Any, rows: int) -> Any:
    """Strategy tokens follow the vocabulary, and start as its mean."""
    if len(array) == rows:
        return array
    mean = array.mean(0, np.float32, keepdims=True).astype(array.dtype)
    return np.concatenate([array, np.repeat(mean, rows - len(array), 0)])


def make_params(model: Generator, target: Params, weights: Weights, seed: int = 0) -> Params:
    """Loads what `weights` has, one parameter at a time, and draws the rest at random."""
    targets = flatten_dict(target, sep="/")
    new = {path: leaf for path, leaf in targets.items() if path not in weights}

    @partial(jax.jit, out_shardings=shardings(new))
    def draw(seed: np.uint32) -> dict[str, jax.Array]:
        # The default generator takes several times as long to compile.
        drawn = flatten_dict(initial_params(model, jax.random.key(seed, impl="unsafe_rbg")), sep="/")
        return {path: drawn[path].astype(leaf.dtype) for path, leaf in new.items()}

    loaded = {
        path: place(_with_new_tokens(weights[path]().astype(leaf.dtype, copy=False), leaf.shape[0]), leaf)
        for path, leaf in targets.items()
        if path in weights
    }
    return unflatten_dict(loaded | (draw(np.uint32(seed)) if new else {}), sep="/")


def make_state(params: Params, optimizer: optax.GradientTransformation, target: State) -> State:
    return State(params, jax.jit(optimizer.init, out_shardings=shardings(target.optimizer))(params))
