"""The whole job: train, then score the best checkpoint on the test split."""

import contextlib
import logging
from functools import partial
from typing import Any

from glhg_jax.base.files import PathLike, json_lines, write_bytes, write_json
from glhg_jax.config import Config
from glhg_jax.data.corpus import corpus_for
from glhg_jax.data.dialogue import Context, Corpus
from glhg_jax.devices.processes import on_leader
from glhg_jax.intentions.source import IntentionSource, as_table, coverage
from glhg_jax.selection.phrases import stock_phrases, write_stock
from glhg_jax.selection.selector import Selector
from glhg_jax.store.intention_table import BUILT_IN, TABLE_FILE, Table, read_table, write_table
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.run_files import STOCK_FILE, TEST_METRICS, TEST_REPLIES
from glhg_jax.store.trained_on import TRAINED_ON, write_trained_on
from glhg_jax.studies.evaluation import Examples, evaluate
from glhg_jax.supporter import Supporter
from glhg_jax.training.job import Supplies, fit
from glhg_jax.training.run_directory import RunDirectory

log = logging.getLogger(__name__)


def _intentions(
    config: Config, contexts: dict[str, list[Context]], run: RunDirectory
) -> tuple[dict[str, list[str]], Table]:
    """Each split's intentions, and their table. A resumed run does not ask the same model again."""
    known: Table = {}
    resumed = (run.path / TABLE_FILE).exists() and Manifest.read_origin(run.path)[0].intentions == config.intentions
    table, inferred = config.intentions.table, config.intentions.model or config.intentions.missing == "infer"
    if resumed and (inferred or table in BUILT_IN):
        # The user's table comes last, so that a change to it shows in the digest. A later release's must not.
        known = read_table(run.path / TABLE_FILE) | (read_table(table) if table and table not in BUILT_IN else {})
    everything = [context for split in contexts.values() for context in split]
    found = IntentionSource(config, known, cache=True)(everything)
    remaining = iter(found)
    intentions = {split: [next(remaining) for _ in members] for split, members in contexts.items()}
    if config.model.use_intention:
        shares = (f"{split} {coverage(contexts[split], intentions[split]):.1f}%" for split in contexts)
        log.info("Intention coverage: %s", ", ".join(shares))
    return intentions, as_table(everything, found)


def _supply(corpus: Corpus, run: RunDirectory, config: Config, contexts: dict[str, list[Context]]) -> Supplies:
    intentions, table = _intentions(config, contexts, run)
    origin = "the intentions that this run was trained and tested with"
    return Supplies(
        intentions,
        rewritten={TABLE_FILE: lambda path: write_table(path, table, origin)} if config.model.use_intention else {},
        kept={
            STOCK_FILE: lambda path: write_stock(path, stock_phrases(corpus["train"])),
            TRAINED_ON: lambda path: write_trained_on(path, corpus["train"]),
        },
    )


def run_experiment(config: Config, workdir: PathLike, test_examples: int | None = None) -> dict[str, Any] | None:
    """The test metrics, or None with `train.test` off. `test_examples` takes the place of `train.eval_examples`."""
    Selector(config.select, frozenset())  # A mistyped re-ranker should show now, and not after training.
    with contextlib.closing(RunDirectory(workdir)) as run:
        corpus = corpus_for(config.data, on_leader(run.corpus_digest))
        fit(config, corpus, run, partial(_supply, corpus, run))
        if not config.train.test:
            return None
        current = {
            key: value for key, value in config.flat().items() if key.startswith(("mesh.", "decode.", "select."))
        }
        limit = config.train.eval_examples if test_examples is None else test_examples
        examples = Examples.of(corpus, "test", limit, config.data.stand_in_words)
        metrics, rows = evaluate(Supporter.load(run.path, current, cache=True), examples)
        on_leader(lambda: write_bytes(run.path / TEST_REPLIES, json_lines(rows), private=True))
        on_leader(lambda: write_json(run.path / TEST_METRICS, metrics))
    return metrics
