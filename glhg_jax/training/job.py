"""Sets a run up from its config and corpus, and trains it. Every mistake in the inputs shows before compilation."""

import dataclasses
import hashlib
import json
import logging
import math

import jax
import numpy as np
from jax.sharding import Mesh

from glhg_jax.config import PATH_SETTINGS, Config
from glhg_jax.data.batches import Plan, capacity_for, plan_epoch, token_loads
from glhg_jax.data.corpus import corpus_digest
from glhg_jax.data.dialogue import Context, Corpus, fixed_sample, targets
from glhg_jax.errors import require
from glhg_jax.hub import anchored
from glhg_jax.intentions.source import IntentionSource, as_table, coverage
from glhg_jax.intentions.table import TABLE_FILE, Table, read_table, write_table
from glhg_jax.manifest import RUN_FILE, Manifest
from glhg_jax.metrics.likelihood import likelihood_metrics
from glhg_jax.model.batch import Batch, Capacity
from glhg_jax.model.glhg import Params
from glhg_jax.predictor import Predictor
from glhg_jax.selection.phrases import STOCK_FILE, stock_phrases, write_stock
from glhg_jax.training.checkpoints import Checkpoints
from glhg_jax.training.distributed import on_leader
from glhg_jax.training.loop import Loop
from glhg_jax.training.mesh import make_mesh
from glhg_jax.training.optimizer import make_optimizer
from glhg_jax.training.origin import new_model
from glhg_jax.training.run_directory import RunDirectory
from glhg_jax.training.run_files import TEST_METRICS, TEST_REPLIES
from glhg_jax.training.state import Weights, abstract_state, make_params, make_state
from glhg_jax.training.step import make_step

log = logging.getLogger(__name__)


def schedule(manifest: Manifest, examples: Batch, mesh: Mesh) -> tuple[Plan, Capacity, int]:
    """Every step's examples, the room that they need, and the steps in an epoch."""
    config, loads = manifest.config.train, token_loads(examples, len(manifest.architecture.prefix))
    epoch = math.ceil(len(examples.row) / config.batch_size)
    steps = config.steps or config.epochs * epoch
    plans = [plan_epoch(loads, config.batch_size, (config.seed, index)) for index in range(math.ceil(steps / epoch))]
    rows = config.batch_size // (manifest.config.mesh.accumulate * mesh.size)
    return np.concatenate(plans)[:steps], capacity_for(loads, plans, rows), epoch


def _intentions(
    config: Config, contexts: dict[str, list[Context]], run: RunDirectory
) -> tuple[dict[str, list[str]], Table]:
    """Each split's intentions, and their table. A resumed run does not ask the same model again."""
    known: Table = {}
    resumed = (run.path / TABLE_FILE).exists() and Manifest.read_origin(run.path)[0].intentions == config.intentions
    if resumed and config.intentions.model:
        # The given table comes last, so that a change to it shows in the digest.
        known = read_table(run.path / TABLE_FILE) | (
            read_table(config.intentions.table) if config.intentions.table else {}
        )
    everything = [context for split in contexts.values() for context in split]
    found = IntentionSource(config, known, cache=True)(everything)
    remaining = iter(found)
    intentions = {split: [next(remaining) for _ in members] for split, members in contexts.items()}
    if config.model.use_intention:
        shares = (f"{split} {coverage(contexts[split], intentions[split]):.1f}%" for split in contexts)
        log.info("Intention coverage: %s", ", ".join(shares))
    return intentions, as_table(everything, found)


def _add_stock_phrases(run: RunDirectory, corpus: Corpus) -> None:
    if not (run.path / STOCK_FILE).exists():
        write_stock(run.path / STOCK_FILE, stock_phrases(corpus["train"]))


def _describe(run: RunDirectory, manifest: Manifest, table: Table) -> None:
    manifest.write(run.path, RUN_FILE)
    if manifest.config.model.use_intention:
        write_table(run.path / TABLE_FILE, table, "the intentions that this run was trained and tested with")
    for stale in (TEST_METRICS, TEST_REPLIES):
        (run.path / stale).unlink(missing_ok=True)


def _train(
    manifest: Manifest,
    weights: Weights,
    examples: dict[str, Batch],
    run: RunDirectory,
    mesh: Mesh,
    table: Table,
    corpus: Corpus,
) -> None:
    config, model = manifest.config, manifest.model(mesh)
    plan, capacity, epoch = schedule(manifest, examples["train"], mesh)
    optimizer, checkpoints = make_optimizer(config.train), Checkpoints(run.checkpoints)
    target, done = abstract_state(model, optimizer, mesh), 0
    if checkpoints.steps:
        last = checkpoints.steps[-1]
        require(last <= len(plan), f"{run.path} is at step {last}, past the {len(plan)} steps asked for")
        done, state = checkpoints.restore(target)
        log.info("Resuming from step %d", done)
    else:
        state = make_state(make_params(model, target.params, weights, config.train.seed), optimizer, target)
    weights.clear()  # Frees the files behind them.
    finished = done == len(plan)
    if not finished:
        on_leader(lambda: _describe(run, manifest, table))
    on_leader(lambda: _add_stock_phrases(run, corpus))  # After the manifest, which marks the directory as a run.
    if finished:
        return

    def validate(params: Params) -> dict[str, float]:
        held_out = examples["validation"]
        return likelihood_metrics(manifest, held_out, Predictor(manifest, params, mesh).score(held_out))[0]

    size = sum(leaf.size for leaf in jax.tree.leaves(target.params))
    log.info("%.1fM parameters, %d steps, %d %s device(s)", size / 1e6, len(plan), mesh.size, jax.default_backend())
    step, every = make_step(model, optimizer, capacity, target, mesh), config.train.validate_every or epoch
    Loop(config, mesh, examples["train"], plan, every, step, validate, run, checkpoints).run(state, done)


def fit(config: Config, corpus: Corpus, run: RunDirectory) -> None:
    """Trains into a run directory, or resumes there. The directory stays claimed until `run` is closed."""
    config = config.updated(
        {key: anchored(name) for key, name in config.flat().items() if name != PATH_SETTINGS.get(key, name)}
    )
    mesh, shares = make_mesh(config.mesh.fsdp), config.mesh.accumulate * jax.device_count()
    require(
        config.train.batch_size % shares == 0,
        f"train.batch_size must be a multiple of {shares}: {mesh.size} device(s) times mesh.accumulate",
    )
    contexts = {split: targets(dialogues, config.data.stand_in_words) for split, dialogues in corpus.items()}
    for split, members in contexts.items():
        require(members, f"the {split} split has no supporter turn to learn from or to score")
    digests = {"corpus": corpus_digest(corpus)}
    on_leader(lambda: run.refuse_if_different(config, digests))
    weights: Weights = {}
    if Checkpoints(run.checkpoints).steps:
        manifest = dataclasses.replace(Manifest.read(run.path), config=config)
    else:
        manifest, weights = new_model(config, corpus, contexts["train"], mesh)
    intentions, table = _intentions(config, contexts, run)
    digests["intention table"] = hashlib.sha256(json.dumps(intentions, sort_keys=True).encode()).hexdigest()[:16]
    manifest, encode = dataclasses.replace(manifest, digests=digests), manifest.encoder()
    examples = {"train": encode(contexts["train"], intentions["train"])}
    examples["validation"] = encode(
        *(fixed_sample(x["validation"], config.train.eval_examples) for x in (contexts, intentions))
    )
    log.info("Examples: %s", ", ".join(f"{len(members):,} {split}" for split, members in contexts.items()))
    run.claim()
    on_leader(lambda: run.refuse_if_different(config, digests))
    _train(manifest, weights, examples, run, mesh, table, corpus)
