"""Maps a transformers checkpoint onto our transformer's architecture and parameters."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import read_records
from glhg_jax.base.hub import Repository
from glhg_jax.model.architecture import Architecture
from glhg_jax.pretrained.weight_files import Tensor, read_tensors

_FAMILIES = ("blenderbot-small", "bart", "blenderbot")
_TIED = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
# Checkpoints converted from fairseq carry its format number.
_NOT_WEIGHTS = {"encoder.version", "decoder.version"}


class _Rule(NamedTuple):
    """One of our parameters: the tensors that it is made of, the shape of each, and how to join them."""

    ours: str
    theirs: list[str]
    shape: tuple[int, ...]
    join: Callable[[list[np.ndarray]], np.ndarray]


def read_architecture(repository: Repository) -> Architecture:
    """From config.json itself: a transformers config is slow to import, and makes up the sizes that the file lacks."""
    config, where = read_records(repository.fetch("config.json"))[0][1], repository.name
    family, activation = config.get("model_type"), config.get("activation_function", "gelu")
    require(family in _FAMILIES, f'{where} is a "{family}" model; a backbone must be one of {", ".join(_FAMILIES)}')
    require(activation in ("gelu", "relu"), f'{where} uses the activation "{activation}"; only gelu and relu work')
    try:
        first = config.get("decoder_start_token_id")
        first = config["eos_token_id" if family == "bart" else "bos_token_id"] if first is None else first
        return Architecture(
            family=str(family),
            vocab_size=config["vocab_size"],
            width=config["d_model"],
            positions=config["max_position_embeddings"],
            encoder_layers=config["encoder_layers"],
            encoder_heads=config["encoder_attention_heads"],
            encoder_hidden=config["encoder_ffn_dim"],
            decoder_layers=config["decoder_layers"],
            decoder_heads=config["decoder_attention_heads"],
            decoder_hidden=config["decoder_ffn_dim"],
            activation=activation,
            scale_embedding=config.get("scale_embedding", False),
            dropout=config.get("dropout", 0.1),
            attention_dropout=config.get("attention_dropout", 0.0),
            activation_dropout=config.get("activation_dropout", 0.0),
            prefix=(first, config["bos_token_id"]) if family == "bart" else (first,),
        )
    except KeyError as error:
        raise UserError(f"{where}: config.json has no {error}") from None


def _fuse_and_stack(layers: int, arrays: list[np.ndarray]) -> np.ndarray:
    """PyTorch's [out, in] matrices, several per layer, as one [layers, in, fused out]. Vectors likewise."""
    fused = np.stack(arrays).reshape(layers, -1, *arrays[0].shape[1:])
    return np.moveaxis(fused, 1, -1)


def _layer_rules(side: str, layers: int, width: int, hidden: int) -> Iterator[_Rule]:
    square, vector = (width, width), (width,)
    modules: dict[str, tuple[list[str], tuple[int, ...]]] = {
        "self_qkv": (["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"], square),
        "self_out": (["self_attn.out_proj"], square),
        "self_norm": (["self_attn_layer_norm"], vector),
        "ffn_in": (["fc1"], (hidden, width)),
        "ffn_out": (["fc2"], (width, hidden)),
        "ffn_norm": (["final_layer_norm"], vector),
    }
    if side == "decoder":
        modules |= {
            "cross_q": (["encoder_attn.q_proj"], square),
            "cross_kv": (["encoder_attn.k_proj", "encoder_attn.v_proj"], square),
            "cross_out": (["encoder_attn.out_proj"], square),
            "cross_norm": (["encoder_attn_layer_norm"], vector),
        }
    join = partial(_fuse_and_stack, layers)
    for ours, (parts, shape) in modules.items():
        names = [f"{side}.layers.{index}.{part}" for index in range(layers) for part in parts]
        weight = "scale" if shape == vector else "kernel"
        yield _Rule(f"{side}/layers/{ours}/{weight}", [f"{name}.weight" for name in names], shape, join)
        yield _Rule(f"{side}/layers/{ours}/bias", [f"{name}.bias" for name in names], shape[:1], join)


def _tied(where: str, copies: list[np.ndarray]) -> np.ndarray:
    require(
        all(np.array_equal(copy, copies[0]) for copy in copies[1:]),
        f"{where}: its input and output embeddings differ, and only tied embeddings are supported",
    )
    return copies[0]


def _rules(shape: Architecture, tied: list[str], where: str) -> Iterator[_Rule]:
    yield _Rule("embedding", tied, (shape.vocab_size, shape.width), partial(_tied, where))
    yield _Rule("logits_bias", ["final_logits_bias"], (1, shape.vocab_size), lambda found: found[0][0])
    offset = 2 if shape.family == "bart" else 0  # BART never uses its first two position rows.
    norm = "layer_norm" if shape.pre_norm else "layernorm_embedding"
    for side in ("encoder", "decoder"):
        table = (shape.positions + offset, shape.width)
        yield _Rule(f"{side}/positions", [f"{side}.embed_positions.weight"], table, lambda found: found[0][offset:])
        for ours, theirs in (("scale", "weight"), ("bias", "bias")):
            yield _Rule(f"{side}/norm/{ours}", [f"{side}.{norm}.{theirs}"], (shape.width,), lambda found: found[0])
    yield from _layer_rules("encoder", shape.encoder_layers, shape.width, shape.encoder_hidden)
    yield from _layer_rules("decoder", shape.decoder_layers, shape.width, shape.decoder_hidden)


def pretrained_weights(repository: Repository, architecture: Architecture) -> dict[str, Callable[[], np.ndarray]]:
    """A reader for each of the backbone's parameters, by path. Names and shapes are checked before any is read."""
    where = repository.name
    tensors = {name.removeprefix("model."): tensor for name, tensor in read_tensors(repository).items()}
    tensors.setdefault("final_logits_bias", Tensor.of(np.zeros((1, architecture.vocab_size), np.float32)))
    rules = list(_rules(architecture, [name for name in _TIED if name in tensors] or [_TIED[0]], where))
    expected = {name: rule.shape for rule in rules for name in rule.theirs}
    differences = {"lacks": expected.keys() - tensors, "has unexpected": tensors.keys() - expected - _NOT_WEIGHTS}
    for fault, names in differences.items():
        require(not names, f"{where} {fault} tensors ({len(names)}), such as {min(names, default='')}")
    for name, shape in expected.items():
        require(tensors[name].shape == shape, f"{where}: {name} is {tensors[name].shape}, its config.json says {shape}")

    def read(rule: _Rule) -> np.ndarray:
        return rule.join([np.asarray(tensors[name].read(), np.float32) for name in rule.theirs])

    return {f"backbone/{rule.ours}": partial(read, rule) for rule in rules}
