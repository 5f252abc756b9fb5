"""What a new run starts from: a pretrained backbone, random weights, or another run."""

import logging
from collections.abc import Iterator
from functools import partial

from flax.traverse_util import flatten_dict
from jax.sharding import Mesh

from glhg_jax.base.errors import require
from glhg_jax.config import Config
from glhg_jax.data.dialogue import Context, Corpus, Dialogue
from glhg_jax.data.examples import OTHER_STRATEGY
from glhg_jax.devices.mesh import to_host
from glhg_jax.model.generator import Weights
from glhg_jax.pretrained.backbone import Backbone, pretrained_backbone, scratch_backbone
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.saved import load_params, read_manifest
from glhg_jax.store.state import abstract_params

log = logging.getLogger(__name__)


def _texts(dialogues: list[Dialogue]) -> Iterator[str]:
    for dialogue in dialogues:
        yield dialogue.situation
        yield from (turn.text for turn in dialogue.turns)


def _describe(config: Config, backbone: Backbone, contexts: list[Context]) -> Manifest:
    problem_types = sorted({context.dialogue.problem_type for context in contexts} - {""})
    strategies: set[str] = set()
    if config.model.predict_strategy:
        strategies = {context.target.strategy for context in contexts if context.target} - {""}
        require(strategies, "model.predict_strategy needs strategy labels, and the training split has none")
        strategies.add(OTHER_STRATEGY)
    return Manifest(config, backbone.architecture, backbone.tokenizer, tuple(problem_types), tuple(sorted(strategies)))


def _inherit(config: Config, contexts: list[Context], mesh: Mesh) -> tuple[Manifest, Weights]:
    """Another run's backbone, and those of its other parameters that mean the same in this one."""
    parent = read_manifest(config.train.init_from, {})
    manifest = _describe(config, Backbone(parent.architecture, parent.tokenizer, {}), contexts)
    shapes = flatten_dict(abstract_params(manifest.model(), mesh), sep="/")
    arrays = flatten_dict(load_params(config.train.init_from, parent, mesh), sep="/")
    weights: Weights = {}
    for path, array in arrays.items():
        if path in ("backbone/embedding", "backbone/logits_bias") and parent.strategies != manifest.strategies:
            weights[path] = partial(lambda array: to_host(array, mesh)[: parent.architecture.vocab_size], array)
        elif path.startswith("problem_out") and parent.problem_types != manifest.problem_types:
            continue
        elif path in shapes and shapes[path].shape == array.shape:
            weights[path] = partial(to_host, array, mesh)
    if fresh := sorted({path.split("/")[0] for path in shapes if path not in weights}):
        log.info("Not inherited from %s: parameters of %s", config.train.init_from, ", ".join(fresh))
    return manifest, weights


def new_model(config: Config, corpus: Corpus, contexts: list[Context], mesh: Mesh) -> tuple[Manifest, Weights]:
    if config.train.init_from:
        return _inherit(config, contexts, mesh)
    if config.model.backbone == "scratch":
        backbone = scratch_backbone(config, _texts(corpus["train"]))
    else:
        backbone = pretrained_backbone(config.model.backbone, config.model.decoder_prefix)
    return _describe(config, backbone, contexts), backbone.weights
