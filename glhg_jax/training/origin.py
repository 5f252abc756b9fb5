"""What a new run starts from: a pretrained backbone, random weights, or another run."""

import dataclasses
import logging
from functools import partial

from flax.traverse_util import flatten_dict
from jax.sharding import Mesh

from glhg_jax.base.errors import require
from glhg_jax.config import Config
from glhg_jax.data.dialogue import Context, Corpus
from glhg_jax.data.examples import OTHER_STRATEGY
from glhg_jax.devices.mesh import to_host
from glhg_jax.model.generator import Weights
from glhg_jax.pretrained.backbone import Backbone, pretrained_backbone, scratch_backbone
from glhg_jax.store.base_weights import Base
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.saved import load_params, read_manifest
from glhg_jax.store.state import abstract_params

log = logging.getLogger(__name__)
_BY_TOKEN = ("backbone/embedding", "backbone/output", "backbone/logits_bias")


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
    rank = parent.config.model.adapter_rank
    require(rank == config.model.adapter_rank, f"train.init_from needs its run's model.adapter_rank, which is {rank}")
    require(parent.base or not rank, "train.init_from needs an adapter's run, or an export that names its backbone")
    manifest = _describe(config, Backbone(parent.architecture, parent.tokenizer, {}), contexts)
    manifest = dataclasses.replace(manifest, base=parent.base)
    shapes = flatten_dict(abstract_params(manifest.model(), mesh), sep="/")
    arrays = flatten_dict(load_params(config.train.init_from, parent, mesh), sep="/")
    weights: Weights = {}
    relabelled = ("problem_out",) * (parent.problem_types != manifest.problem_types)
    relabelled += ("backbone/adapter_tokens",) * (parent.strategies != manifest.strategies)
    for path, array in arrays.items():
        if path in _BY_TOKEN and parent.strategies != manifest.strategies:
            weights[path] = partial(lambda array: to_host(array, mesh)[: parent.architecture.vocab_size], array)
        elif path in shapes and shapes[path].shape == array.shape and not path.startswith(relabelled):
            weights[path] = partial(to_host, array, mesh)
    if fresh := sorted({path.split("/")[0] for path in shapes if path not in weights}):
        log.info("Not inherited from %s: parameters of %s", config.train.init_from, ", ".join(fresh))
    return manifest, weights


def new_model(config: Config, corpus: Corpus, contexts: list[Context], mesh: Mesh) -> tuple[Manifest, Weights]:
    if config.train.init_from:
        return _inherit(config, contexts, mesh)
    model = config.model
    if model.backbone == "scratch":
        require(not model.adapter_rank, "model.adapter_rank needs a pretrained backbone")
        backbone = scratch_backbone(config, corpus["train"])
    else:
        backbone = pretrained_backbone(model.backbone, model.decoder_prefix, chat_template=model.chat_template)
    base = Base.of(model.backbone, backbone.weights) if model.adapter_rank else None
    return dataclasses.replace(_describe(config, backbone, contexts), base=base), backbone.weights
