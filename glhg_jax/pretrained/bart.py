"""BART, BlenderBot and BlenderBot-small."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from glhg_jax.base.errors import require
from glhg_jax.model.architecture import Architecture
from glhg_jax.pretrained.mapping import Arrays, Rule, Shape, layer_rules, tied_embedding
from glhg_jax.pretrained.weight_files import Tensor

_TIED = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
# Checkpoints converted from fairseq carry its format number.
_NOT_WEIGHTS = ("encoder.version", "decoder.version")
# The fields of an architecture that config.json must have, with its names for them, and those that it may have.
_SIZES = {
    "vocab_size": "vocab_size",
    "width": "d_model",
    "positions": "max_position_embeddings",
    "encoder_layers": "encoder_layers",
    "encoder_heads": "encoder_attention_heads",
    "encoder_hidden": "encoder_ffn_dim",
    "decoder_layers": "decoder_layers",
    "decoder_heads": "decoder_attention_heads",
    "decoder_hidden": "decoder_ffn_dim",
}
_DEFAULTS = {"scale_embedding": False, "dropout": 0.1, "attention_dropout": 0.0, "activation_dropout": 0.0}


def architecture(config: Mapping[str, Any], where: str) -> Architecture:
    family, activation = config["model_type"], config.get("activation_function", "gelu")
    require(activation in ("gelu", "relu"), f'{where} uses the activation "{activation}"; only gelu and relu work')
    first = config.get("decoder_start_token_id")
    first = config["eos_token_id" if family == "bart" else "bos_token_id"] if first is None else first
    return Architecture(
        family=family,
        activation=activation,
        **{ours: config[theirs] for ours, theirs in _SIZES.items()},
        **{name: config.get(name, default) for name, default in _DEFAULTS.items()},
        prefix=(first, config["bos_token_id"]) if family == "bart" else (first,),
    )


def config_of(shape: Architecture) -> dict[str, Any]:
    """The inverse of `architecture`, for a model that has no checkpoint's config."""
    sizes = {theirs: getattr(shape, ours) for ours, theirs in _SIZES.items()}
    optional = {name: getattr(shape, name) for name in _DEFAULTS}
    kind = {"model_type": shape.family, "activation_function": shape.activation, "bos_token_id": shape.prefix[-1]}
    return kind | sizes | optional


def weights_of(tensors: Mapping[str, Tensor], shape: Architecture) -> dict[str, Tensor]:
    named = {name.removeprefix("model."): tensor for name, tensor in tensors.items()}
    named.setdefault("final_logits_bias", Tensor.of(np.zeros((1, shape.vocab_size), np.float32)))
    return {name: tensor for name, tensor in named.items() if name not in _NOT_WEIGHTS}


def as_stored(name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    """The inverse of `weights_of`."""
    return name if name == "final_logits_bias" else f"model.{name}", array


def without_embedding_scale(params: Arrays, shape: Architecture) -> Arrays:
    """The same post-norm model for `scale_embedding` off, since transformers ignores it in BlenderBot-small's decoder.

    The embedding takes the scale. It is the output matrix too, so the last layer norm divides by as much.
    """
    scale = np.float32(shape.width**0.5)
    last = {path: params[path].copy() for path in ("decoder/layers/ffn_norm/scale", "decoder/layers/ffn_norm/bias")}
    for layers in last.values():
        layers[-1] /= scale
    return params | last | {"embedding": params["embedding"] * scale}


def _modules(side: str, width: int, hidden: int) -> dict[str, dict[str, Shape]]:
    square, vector = (width, width), (width,)
    modules: dict[str, dict[str, Shape]] = {
        "self_qkv": {f"self_attn.{part}_proj": square for part in "qkv"},
        "self_out": {"self_attn.out_proj": square},
        "self_norm": {"self_attn_layer_norm": vector},
        "ffn_in": {"fc1": (hidden, width)},
        "ffn_out": {"fc2": (width, hidden)},
        "ffn_norm": {"final_layer_norm": vector},
    }
    if side == "decoder":
        modules |= {
            "cross_q": {"encoder_attn.q_proj": square},
            "cross_kv": {f"encoder_attn.{part}_proj": square for part in "kv"},
            "cross_out": {"encoder_attn.out_proj": square},
            "cross_norm": {"encoder_attn_layer_norm": vector},
        }
    return modules


def rules(shape: Architecture, tensors: Mapping[str, Tensor], where: str) -> Iterator[Rule]:
    yield tied_embedding(_TIED, tensors, (shape.vocab_size, shape.width), where)
    yield Rule(
        "logits_bias", {"final_logits_bias": (1, shape.vocab_size)}, lambda found: found[0][0], lambda x: [x[None]]
    )
    offset = 2 if shape.family == "bart" else 0  # BART never uses its first two position rows.

    def with_unused_rows(table: np.ndarray) -> list[np.ndarray]:
        return [np.pad(table, ((offset, 0), (0, 0)))]

    norm = "layer_norm" if shape.pre_norm else "layernorm_embedding"
    sides = {
        "encoder": (shape.encoder_layers, shape.encoder_hidden),
        "decoder": (shape.decoder_layers, shape.decoder_hidden),
    }
    for side, (layers, hidden) in sides.items():
        table = {f"{side}.embed_positions.weight": (shape.positions + offset, shape.width)}
        yield Rule(f"{side}/positions", dict(table), lambda found: found[0][offset:], with_unused_rows)
        for ours, theirs in (("scale", "weight"), ("bias", "bias")):
            yield Rule(f"{side}/norm/{ours}", {f"{side}.{norm}.{theirs}": (shape.width,)})
        yield from layer_rules(side, side + ".layers.{}.{}", layers, _modules(side, shape.width, hidden))
