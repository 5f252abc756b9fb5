"""A small, model-written table, and the re-ranker that the tests of selection share."""

import functools
import os
from pathlib import Path

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.causality import store
from glhg_jax.causality.build import build
from glhg_jax.causality.language import load_language
from glhg_jax.causality.training import TrainingConfig
from glhg_jax.config import SPACY_MODEL

TABLE = Path(__file__).parent / "stored" / "pairs.tsv"


def english():
    try:
        return load_language(SPACY_MODEL)
    except UserError as error:
        pytest.skip(str(error))


@functools.cache
def small_reranker():
    """The folder of a re-ranker built from TABLE, once a process."""
    english()
    folder = Path(os.environ["GLHG_CACHE"], f"reranker-{os.getpid()}")
    store.save(build([TABLE], "", SPACY_MODEL, TrainingConfig(epochs=2)), folder)
    return str(folder)
