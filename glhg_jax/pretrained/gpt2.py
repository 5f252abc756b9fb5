"""GPT-2, and DialoGPT, which is GPT-2 trained on dialogues."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from glhg_jax.base.errors import require
from glhg_jax.model.architecture import Architecture
from glhg_jax.pretrained.mapping import Rule, Shape, layer_rules, tied_embedding
from glhg_jax.pretrained.weight_files import Tensor

# DialoGPT's first release has the third name.
_TIED = ("wte.weight", "lm_head.weight", "lm_head.decoder.weight")
_STORED_MASK = re.compile(r"h\.\d+\.attn\.(masked_)?bias")
_STORED_TRANSPOSED = re.compile(r".*\.c_(attn|proj|fc)\.weight")
_USUAL = {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}


def architecture(config: Mapping[str, Any], where: str) -> Architecture:
    activation = config.get("activation_function", "gelu_new")
    require(activation in ("gelu_new", "gelu", "relu"), f'{where} uses the unsupported activation "{activation}"')
    for name, usual in _USUAL.items():
        require(config.get(name, usual) == usual, f"{where} changes {name}, which is not supported")
    return Architecture(
        family="gpt2",
        vocab_size=config["vocab_size"],
        width=config["n_embd"],
        positions=config["n_positions"],
        encoder_layers=0,
        encoder_heads=0,
        encoder_hidden=0,
        decoder_layers=config["n_layer"],
        decoder_heads=config["n_head"],
        decoder_hidden=config.get("n_inner") or 4 * config["n_embd"],
        activation=activation,
        scale_embedding=False,
        dropout=config.get("resid_pdrop", 0.1),
        attention_dropout=config.get("attn_pdrop", 0.1),
        activation_dropout=0.0,
        prefix=(),
        norm_epsilon=config.get("layer_norm_epsilon", 1e-5),
    )


def weights_of(tensors: Mapping[str, Tensor], shape: Architecture) -> dict[str, Tensor]:
    """With every matrix as [out, in], as other families store theirs."""
    named = {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}
    return {
        name: tensor.transposed() if _STORED_TRANSPOSED.fullmatch(name) else tensor
        for name, tensor in named.items()
        if not _STORED_MASK.fullmatch(name)
    }


def as_stored(name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    """The inverse of `weights_of`."""
    return f"transformer.{name}", array.T if _STORED_TRANSPOSED.fullmatch(name) else array


def rules(shape: Architecture, tensors: Mapping[str, Tensor], where: str) -> Iterator[Rule]:
    width, hidden = shape.width, shape.decoder_hidden
    yield tied_embedding(_TIED, tensors, (shape.vocab_size, width), where)
    yield Rule("decoder/positions", {"wpe.weight": (shape.positions, width)})
    yield Rule("decoder/norm/scale", {"ln_f.weight": (width,)})
    yield Rule("decoder/norm/bias", {"ln_f.bias": (width,)})
    modules: dict[str, dict[str, Shape]] = {
        "self_qkv": {"attn.c_attn": (3 * width, width)},
        "self_out": {"attn.c_proj": (width, width)},
        "self_norm": {"ln_1": (width,)},
        "ffn_in": {"mlp.c_fc": (hidden, width)},
        "ffn_out": {"mlp.c_proj": (width, hidden)},
        "ffn_norm": {"ln_2": (width,)},
    }
    yield from layer_rules("decoder", "h.{}.{}", shape.decoder_layers, modules)
