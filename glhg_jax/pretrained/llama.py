"""The Llama family, SmolLM2 among it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from glhg_jax.base.errors import require
from glhg_jax.model.architecture import Architecture
from glhg_jax.pretrained.mapping import Rule, Shape, layer_rules, tied_embedding
from glhg_jax.pretrained.weight_files import Tensor

_EMBEDDINGS = ("embed_tokens.weight", "lm_head.weight")


def _frequencies(config: Mapping[str, Any], head_width: int, where: str) -> tuple[float, ...]:
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    kind, base = rope.get("rope_type", rope.get("type", "default")), rope.get("rope_theta", config.get("rope_theta"))
    require(kind in ("default", "linear", "llama3"), f'{where} scales its positions by the unsupported rule "{kind}"')
    frequencies = float(base or 10000) ** -(np.arange(0, head_width, 2) / head_width)
    if kind == "linear":
        frequencies /= rope["factor"]
    elif kind == "llama3":  # Slows the frequencies that turn only a few times in the original context.
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        frequencies *= np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    return tuple(frequencies.tolist())


def architecture(config: Mapping[str, Any], where: str) -> Architecture:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    usual = {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False, "head_dim": width // heads}
    for name, value in usual.items():
        require(config.get(name) in (None, value), f"{where} sets {name} to {config.get(name)}; only {value} works")
    return Architecture(
        family="llama",
        vocab_size=config["vocab_size"],
        width=width,
        positions=config["max_position_embeddings"],
        encoder_layers=0,
        encoder_heads=0,
        encoder_hidden=0,
        decoder_layers=config["num_hidden_layers"],
        decoder_heads=heads,
        decoder_hidden=config["intermediate_size"],
        activation="swiglu",
        scale_embedding=False,
        dropout=0.0,
        attention_dropout=config.get("attention_dropout", 0.0),
        activation_dropout=0.0,
        prefix=(),
        key_value_heads=config.get("num_key_value_heads") or heads,
        norm_epsilon=config.get("rms_norm_eps", 1e-6),
        rotary=_frequencies(config, width // heads, where),
        tied=config.get("tie_word_embeddings", False),
    )


def weights_of(tensors: Mapping[str, Tensor], shape: Architecture) -> dict[str, Tensor]:
    return {name.removeprefix("model."): x for name, x in tensors.items() if not name.endswith("rotary_emb.inv_freq")}


def as_stored(name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    """The inverse of `weights_of`."""
    return name if name == _EMBEDDINGS[1] else f"model.{name}", array


def rules(shape: Architecture, tensors: Mapping[str, Tensor], where: str) -> Iterator[Rule]:
    width, hidden, table = shape.width, shape.decoder_hidden, (shape.vocab_size, shape.width)
    yield tied_embedding(_EMBEDDINGS if shape.tied else _EMBEDDINGS[:1], tensors, table, where)
    if not shape.tied:
        yield Rule("output", {_EMBEDDINGS[1]: table})
    yield Rule("decoder/norm/scale", {"norm.weight": (width,)})
    square, cached = (width, width), (shape.cached_heads * shape.head_width, width)
    modules: dict[str, dict[str, Shape]] = {
        "self_qkv": {"self_attn.q_proj": square, "self_attn.k_proj": cached, "self_attn.v_proj": cached},
        "self_out": {"self_attn.o_proj": square},
        "self_norm": {"input_layernorm": (width,)},
        "ffn_in": {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width)},
        "ffn_out": {"mlp.down_proj": (width, hidden)},
        "ffn_norm": {"post_attention_layernorm": (width,)},
    }
    yield from layer_rules("decoder", "layers.{}.{}", shape.decoder_layers, modules, bias=False)
