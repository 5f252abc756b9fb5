"""Every setting, as frozen dataclasses. The defaults are the paper's recipe; docs/configuration.md explains each."""

import dataclasses
import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from glhg_jax.errors import UserError, require
from glhg_jax.selection.config import SPACY_MODEL, SelectionConfig

MAX_CANDIDATES = 64
# The settings that may name a file, each with the word that has a meaning of its own there.
PATH_SETTINGS = {
    "data.source": "sample",
    "model.backbone": "scratch",
    "intentions.table": "esconv",
    "select.spacy_model": SPACY_MODEL,
    **dict.fromkeys(("scratch.tokenizer", "train.init_from", "intentions.model", "select.reranker"), ""),
}


def _at_least(lowest: int, section: str, config: object, *names: str) -> None:
    for name in names:
        require(getattr(config, name) >= lowest, f"{section}.{name} must be at least {lowest}")


def _one_of(name: str, value: str, *choices: str) -> None:
    require(value in choices, f'{name} is "{value}"; choose from {", ".join(choices)}')


@dataclass(frozen=True)
class DataConfig:
    source: str = "thu-coai/esconv"
    history_length: int = 128
    situation_length: int = 64
    intention_length: int = 16
    reply_length: int = 40
    stand_in_words: int = 6

    def __post_init__(self) -> None:
        _at_least(3, "data", self, "history_length", "situation_length", "intention_length", "reply_length")
        _at_least(0, "data", self, "stand_in_words")


@dataclass(frozen=True)
class ModelConfig:
    backbone: str = "facebook/blenderbot_small-90M"
    decoder_prefix: str = ""
    reasoner: str = "graph"
    use_situation: bool = True
    use_intention: bool = True
    predict_strategy: bool = False
    graph_layers: int = 2
    graph_heads: int = 4
    graph_window: int = 5
    graph_residual: bool = True
    reply_weight: float = 0.5
    problem_weight: float = 0.5

    def __post_init__(self) -> None:
        _one_of("model.reasoner", self.reasoner, "graph", "concat", "none")
        _at_least(1, "model", self, "graph_layers", "graph_heads")
        _at_least(0, "model", self, "graph_window", "reply_weight", "problem_weight")


@dataclass(frozen=True)
class ScratchConfig:
    """The transformer that `model.backbone="scratch"` builds."""

    tokenizer: str = ""
    vocab_size: int = 8000
    width: int = 128
    heads: int = 4
    encoder_layers: int = 2
    decoder_layers: int = 2
    dropout: float = 0.1

    def __post_init__(self) -> None:
        _at_least(1, "scratch", self, "width", "heads", "encoder_layers", "decoder_layers")
        _at_least(300, "scratch", self, "vocab_size")
        require(self.width % self.heads == 0, "scratch.width must be a multiple of scratch.heads")
        require(0 <= self.dropout < 1, "scratch.dropout must be at least 0 and below 1")


@dataclass(frozen=True)
class IntentionConfig:
    table: str = "esconv"
    model: str = ""
    rewrite: bool = True
    missing: str = "error"

    def __post_init__(self) -> None:
        _one_of("intentions.missing", self.missing, "error", "skip")


@dataclass(frozen=True)
class TrainConfig:
    epochs: int = 5
    steps: int = 0
    batch_size: int = 16
    learning_rate: float = 3e-5
    new_parameter_scale: float = 30.0
    warmup_steps: int = 100
    beta1: float = 0.9
    beta2: float = 0.99
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    seed: int = 0
    init_from: str = ""
    log_every: int = 10
    checkpoint_every: int = 500
    validate_every: int = 0
    eval_examples: int = 0
    test: bool = True
    profile_step: int = 0

    def __post_init__(self) -> None:
        _at_least(1, "train", self, "epochs", "batch_size", "log_every", "checkpoint_every")
        _at_least(0, "train", self, "steps", "learning_rate", "new_parameter_scale", "warmup_steps", "weight_decay")
        _at_least(0, "train", self, "validate_every", "eval_examples", "profile_step")
        require(0 <= self.beta1 < 1 and 0 <= self.beta2 < 1, "train.beta1 and train.beta2 must be in [0, 1)")
        require(self.clip_norm > 0, "train.clip_norm must be above 0")
        require(0 <= self.seed < 2**32, "train.seed must be between 0 and 4294967295")


@dataclass(frozen=True)
class MeshConfig:
    """How the work is laid on the hardware at hand. None of it changes what is computed, but for rounding."""

    fsdp: int = 1
    accumulate: int = 1
    remat: bool = False
    precision: str = "auto"
    eval_batch_size: int = 32

    def __post_init__(self) -> None:
        _at_least(1, "mesh", self, "fsdp", "accumulate", "eval_batch_size")
        _one_of("mesh.precision", self.precision, "auto", "float32", "bfloat16")


@dataclass(frozen=True)
class DecodeConfig:
    method: str = "sample"
    beams: int = 10
    samples: int = 0
    temperature: float = 0.7
    top_p: float = 0.9
    length_penalty: float = 1.0
    no_repeat_ngram: int = 3
    min_length: int = 10
    max_length: int = 40
    seed: int = 0

    def __post_init__(self) -> None:
        _one_of("decode.method", self.method, "sample", "beam")
        _at_least(1, "decode", self, "beams", "max_length")
        _at_least(0, "decode", self, "samples", "no_repeat_ngram", "min_length")
        require(max(self.beams, self.samples) <= MAX_CANDIDATES, f"decode.beams and .samples stop at {MAX_CANDIDATES}")
        require(self.temperature > 0, "decode.temperature must be above 0; for greedy replies use one beam")
        require(0 < self.top_p <= 1, "decode.top_p must be above 0 and at most 1")
        require(self.min_length <= self.max_length, "decode.min_length must not exceed decode.max_length")
        require(0 <= self.seed < 2**32, "decode.seed must be between 0 and 4294967295")


@dataclass(frozen=True)
class Config:
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    scratch: ScratchConfig = field(default_factory=ScratchConfig)
    intentions: IntentionConfig = field(default_factory=IntentionConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    mesh: MeshConfig = field(default_factory=MeshConfig)
    decode: DecodeConfig = field(default_factory=DecodeConfig)
    select: SelectionConfig = field(default_factory=SelectionConfig)

    def flat(self) -> dict[str, Any]:
        return flatten(dataclasses.asdict(self))

    def updated(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with dotted keys set, as in {"train.steps": 50}. Text is read as the key's type."""
        known, sections = self.flat(), dataclasses.asdict(self)
        for key, value in changes.items():
            if key not in known:
                raise UserError(f'unknown config key "{key}"{_suggestion(key, known)}')
            section, name = key.split(".")
            sections[section][name] = _convert(key, value, type(known[key]))
        return Config(**{name: type(getattr(self, name))(**values) for name, values in sections.items()})


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        flat |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    return flat


def _suggestion(key: str, known: Mapping[str, Any]) -> str:
    same_name = [other for other in known if other.partition(".")[2] == key.rpartition(".")[2]]
    close = same_name or difflib.get_close_matches(key, known, n=1)
    return f'; did you mean "{close[0]}"?' if close else ""


def _convert(key: str, value: Any, kind: type) -> Any:
    text = str(value)
    try:
        if kind is bool:
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        converted = kind(text)
        if value is not None and (kind is not float or math.isfinite(converted)):
            return converted
    except (KeyError, ValueError):
        pass
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
    raise UserError(f'{key} must be {wanted}, not "{value}"')
