"""Tiny models and batches that the tests share."""

import jax
import numpy as np

from glhg_jax.config import ModelConfig
from glhg_jax.config_flags import read_config
from glhg_jax.data.batch import PAD, Batch
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.generator import initial_params
from glhg_jax.model.glhg import Glhg

SETTINGS = {
    "scratch.width": 32,
    "scratch.vocab_size": 400,
    "scratch.decoder_layers": 1,
    "model.graph_layers": 1,
    "train.steps": 12,
    "train.batch_size": 8,
    "train.warmup_steps": 2,
    "train.log_every": 1,
    "train.checkpoint_every": 4,
    "train.validate_every": 6,
    "decode.max_length": 10,
}
CONFIG = read_config("demo").updated(SETTINGS)
FLAGS = ["--config=demo", *(f"--config.{key}={value}" for key, value in SETTINGS.items())]
ARCHITECTURE = Architecture("bart", 50, 16, 40, 2, 2, 32, 2, 2, 32, "gelu", False, 0.1, 0.1, 0.1, (2, 1))


def random_params(model):
    """Every parameter is random, gates and biases included."""
    random, shapes = np.random.default_rng(0), jax.eval_shape(lambda: initial_params(model, jax.random.key(0)))
    return jax.tree.map_with_path(
        lambda path, x: (path[-1].key == "scale") + 0.3 * random.standard_normal(x.shape, np.float32), shapes
    )


def random_model(architecture=ARCHITECTURE, **settings):
    model = Glhg(architecture, ModelConfig(graph_window=2, **settings), 3)
    return model, random_params(model)


def random_batch(rows=4, seed=0):
    random = np.random.default_rng(seed)

    def tokens(width):
        real = np.arange(width) < random.integers(3, width + 1, (rows, 1))
        return np.where(real, random.integers(3, 50, (rows, width)), PAD).astype(np.int32)

    history = tokens(12)
    last = (history != PAD) & (np.arange(12) >= (history != PAD).sum(1, keepdims=True) - 2)
    return Batch(history, last, tokens(6), tokens(4), tokens(7), random.integers(0, 3, rows), np.arange(rows))
