"""AdamW with gradient clipping, and the learning-rate schedule."""

from typing import Any

import jax
import optax

from glhg_jax.config import TrainConfig
from glhg_jax.model.generator import Params


def learning_rate(config: TrainConfig, step: int, steps: int) -> float:
    """The rate of update `step`, counted from 1: a linear warm-up, then a linear decay to zero."""
    if step <= config.warmup_steps:
        return config.learning_rate * step / config.warmup_steps
    return config.learning_rate * (steps - step + 1) / (steps - config.warmup_steps)


def make_optimizer(config: TrainConfig) -> optax.GradientTransformation:
    """Gives updates for a learning rate of 1. The step scales them, so the schedule is not compiled in."""

    def is_matrix(params: Params) -> Any:
        return jax.tree.map_with_path(lambda path, _: path[-1].key in ("kernel", "embedding", "positions"), params)

    def scale_new_parameters(updates: Any, _: Any) -> Any:
        scales = {name: -1.0 if name == "backbone" else -config.new_parameter_scale for name in updates}
        return {name: optax.tree.scale(scales[name], part) for name, part in updates.items()}

    return optax.chain(
        optax.clip_by_global_norm(config.clip_norm),
        optax.scale_by_adam(config.beta1, config.beta2),
        optax.add_decayed_weights(config.weight_decay, is_matrix),
        optax.stateless(scale_new_parameters),
    )
