"""The whole job: train, then score the best checkpoint on the test split."""

import contextlib
from typing import Any

from glhg_jax.config import Config
from glhg_jax.data.corpus import load_corpus
from glhg_jax.evaluation import evaluate
from glhg_jax.files import PathLike, json_lines, write_bytes, write_json
from glhg_jax.selection.selector import Selector
from glhg_jax.supporter import Supporter
from glhg_jax.training.distributed import on_leader
from glhg_jax.training.job import fit
from glhg_jax.training.run_directory import RunDirectory
from glhg_jax.training.run_files import TEST_METRICS, TEST_REPLIES


def run_experiment(config: Config, workdir: PathLike, test_examples: int | None = None) -> dict[str, Any] | None:
    """The test metrics, or None with `train.test` off. `test_examples` takes the place of `train.eval_examples`."""
    Selector(config.select, frozenset())  # A mistyped re-ranker should show now, and not after training.
    corpus = load_corpus(config.data.source)
    with contextlib.closing(RunDirectory(workdir)) as run:
        fit(config, corpus, run)
        if not config.train.test:
            return None
        current = {
            key: value for key, value in config.flat().items() if key.startswith(("mesh.", "decode.", "select."))
        }
        limit = config.train.eval_examples if test_examples is None else test_examples
        metrics, rows = evaluate(Supporter.load(run.path, current, cache=True), corpus, "test", limit)
        on_leader(lambda: write_bytes(run.path / TEST_REPLIES, json_lines(rows)))
        on_leader(lambda: write_json(run.path / TEST_METRICS, metrics))
    return metrics
