"""Sets a run up from its config and corpus, and trains it. Every mistake in the inputs shows before compilation."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath
from jax.sharding import Mesh

from glhg_jax.base.errors import require
from glhg_jax.base.hub import anchored
from glhg_jax.config import PATH_SETTINGS, Config
from glhg_jax.data.batch import Batch, Capacity
from glhg_jax.data.batches import Plan
from glhg_jax.data.corpus import corpus_digest, extras_digest
from glhg_jax.data.dialogue import Context, Corpus, fixed_sample, targets
from glhg_jax.data.personal import is_personal
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.devices.processes import on_leader
from glhg_jax.inference.likelihood import likelihood_metrics
from glhg_jax.inference.predictor import Predictor
from glhg_jax.model.generator import Params, Weights
from glhg_jax.store.checkpoints import Checkpoints
from glhg_jax.store.contents import contents_of
from glhg_jax.store.manifest import RUN_FILE, Manifest
from glhg_jax.store.run_files import TEST_METRICS, TEST_REPLIES
from glhg_jax.store.saved import load_frozen
from glhg_jax.store.state import State, abstract_state, make_params, make_state, united
from glhg_jax.training.loop import Loop
from glhg_jax.training.optimizer import make_optimizer
from glhg_jax.training.origin import new_model
from glhg_jax.training.run_directory import MAY_MOVE, RunDirectory
from glhg_jax.training.step import Metrics, make_step

log = logging.getLogger(__name__)


def schedule(manifest: Manifest, examples: Batch, mesh: Mesh) -> tuple[Plan, list[Capacity], int]:
    """Every step's examples and the room that they need, and the steps in the first epoch."""
    config, planner = manifest.config.train, manifest.model().planner(examples)
    rows, plans = config.batch_size // (manifest.config.mesh.accumulate * mesh.size), list[Plan]()
    while sum(map(len, plans)) < config.steps if config.steps else len(plans) < config.epochs:
        plans.append(planner.epoch(config.batch_size, rows, (config.seed, len(plans))))
    steps, needs = config.steps or None, np.concatenate([planner.needs(plan, rows) for plan in plans])
    return np.concatenate(plans)[:steps], planner.capacities(needs, steps or len(needs)), len(plans[0])


class Supplies(NamedTuple):
    """What the caller adds to a run: each split's intentions, and writers of side files by the files' names.

    `rewritten` files are written whenever training goes on. `kept` ones only where they are missing.
    """

    intentions: dict[str, list[str]]
    rewritten: Mapping[str, Callable[[epath.Path], None]] = {}
    kept: Mapping[str, Callable[[epath.Path], None]] = {}


Supply = Callable[[Config, dict[str, list[Context]]], Supplies]


def _nothing(_: Config, contexts: dict[str, list[Context]]) -> Supplies:
    return Supplies({split: [""] * len(members) for split, members in contexts.items()})


def _describe(run: RunDirectory, manifest: Manifest, supplies: Supplies, finished: bool) -> None:
    """The manifest comes first, since it marks the directory as a run."""
    stored, config = Manifest.read_origin(run.path)[0] if finished else None, manifest.config
    if not stored or (stored.decode, stored.select) != (config.decode, config.select):
        manifest.write(run.path, RUN_FILE)
        for name, write in supplies.rewritten.items():
            write(run.path / name)
        for stale in (TEST_METRICS, TEST_REPLIES):
            (run.path / stale).unlink(missing_ok=True)
    for name, write in supplies.kept.items():
        if not (run.path / name).exists():
            write(run.path / name)


def _train(
    manifest: Manifest,
    weights: Weights,
    examples: dict[str, Batch],
    run: RunDirectory,
    mesh: Mesh,
    supplies: Supplies,
) -> None:
    config, model = manifest.config, manifest.model(mesh)
    plan, capacities, epoch = schedule(manifest, examples["train"], mesh)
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
    on_leader(lambda: _describe(run, manifest, supplies, finished))
    if finished:
        return

    frozen, compiled = load_frozen(manifest, mesh), cache(lambda room: make_step(model, optimizer, room, target, mesh))

    def step(state: State, batch: Batch, rate: Any, seed: Any, number: Any, signals: Any) -> tuple[State, Metrics]:
        return compiled(capacities[number - 1])(state, batch, rate, seed, number, signals, frozen)

    def validate(params: Params) -> dict[str, float]:
        held_out, predictor = examples["validation"], Predictor(manifest, united(params, frozen), mesh)
        return likelihood_metrics(manifest, held_out, predictor.score(held_out))[0]

    size = sum(leaf.size for leaf in jax.tree.leaves(target.params))
    log.info("%.1fM parameters, %d steps, %d %s device(s)", size / 1e6, len(plan), mesh.size, jax.default_backend())
    every = config.train.validate_every or epoch
    Loop(config, mesh, examples["train"], plan, every, step, validate, run, checkpoints).run(state, done)


def fit(config: Config, corpus: Corpus, run: RunDirectory, supply: Supply = _nothing) -> None:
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
    if config.train.skip_personal:
        contexts["train"] = [
            point for point in contexts["train"] if point.target and not is_personal(point.target.text)
        ]
    for split, members in contexts.items():
        require(members, f"the {split} split has no supporter turn to learn from or to score")
    digests = {"corpus": corpus_digest(corpus)}
    digests |= {key: digest for key, digest in contents_of(config).items() if key in MAY_MOVE}
    if config.reads_extras():
        digests["extra fields"] = extras_digest(corpus)
    run.require_shared()
    on_leader(lambda: run.refuse_if_different(config, digests))
    weights: Weights = {}
    if Checkpoints(run.checkpoints).steps:
        manifest = dataclasses.replace(Manifest.read(run.path), config=config)
        digests |= {key: digest for key, digest in manifest.digests.items() if key in MAY_MOVE}
    else:
        manifest, weights = new_model(config, corpus, contexts["train"], mesh)
    supplies = supply(config, contexts)
    intentions = supplies.intentions
    digests["intention table"] = hashlib.sha256(json.dumps(intentions, sort_keys=True).encode()).hexdigest()[:16]
    manifest, encode = dataclasses.replace(manifest, digests=digests), manifest.encoder()
    examples = {"train": encode(contexts["train"], intentions["train"])}
    examples["validation"] = encode(
        *(fixed_sample(x["validation"], config.train.eval_examples) for x in (contexts, intentions))
    )
    log.info("Examples: %s", ", ".join(f"{len(members):,} {split}" for split, members in contexts.items()))
    run.claim()
    on_leader(lambda: run.refuse_if_different(config, digests))
    _train(manifest, weights, examples, run, mesh, supplies)
