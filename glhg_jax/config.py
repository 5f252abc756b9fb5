"""Every setting, as frozen dataclasses. The defaults are the paper's recipe; docs/configuration.md explains each."""

import dataclasses
import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.registry import Registry
from glhg_jax.base.section import SETTINGS, Section

MAX_CANDIDATES = 64
SPACY_MODEL = "en_core_web_md"
TABLE_MODES = ("exact", "embedding", "kernel")
CAUSAL_MODES = (*TABLE_MODES, "direct")
_BY_MODE = -1.0
GENERATORS = Registry("generator", ("glhg", "guided", "dialogue-gcn", "moel", "mime", "encdec", "hred"))
REASONERS = Registry("reasoner", ("graph", "concat", "none"))
SELECTORS = Registry("selector", ("best", "consensus", "specific", "fresh", *CAUSAL_MODES))
# The settings that may name a file, each with the word that has a meaning of its own there.
PATH_SETTINGS = {
    "data.source": "sample",
    "model.backbone": "scratch",
    "intentions.table": "esconv",
    "select.spacy_model": SPACY_MODEL,
    **dict.fromkeys(("scratch.tokenizer", "train.init_from", "intentions.model", "select.reranker"), ""),
}


def _one_of(name: str, value: str, *choices: str) -> None:
    require(value in choices, f'{name} is "{value}"; choose from {", ".join(choices)}')


@dataclass(frozen=True)
class DataConfig(Section):
    NAME = "data"
    source: str = "thu-coai/esconv"
    history_length: int = 128
    situation_length: int = 64
    intention_length: int = 16
    reply_length: int = 40
    stand_in_words: int = 6
    columns: str = ""
    seekers: str = ""
    supporters: str = ""

    def __post_init__(self) -> None:
        self._at_least(3, "history_length", "situation_length", "intention_length", "reply_length")
        self._at_least(0, "stand_in_words")


@dataclass(frozen=True)
class ModelConfig(Section):
    NAME = "model"
    backbone: str = "facebook/blenderbot_small-90M"
    decoder_prefix: str = ""
    chat_template: bool = True
    instruction: str = ""
    adapter_rank: int = 0
    adapter_scale: float = 1.0
    generator: str = "glhg"
    reasoner: str = "graph"
    use_situation: bool = True
    use_intention: bool = True
    predict_strategy: bool = False
    graph_layers: int = 2
    graph_heads: int = 4
    graph_window: int = 5
    graph_residual: bool = True
    graph_tokens: int = 128
    graph_width: int = 256
    reply_weight: float = 0.5
    problem_weight: float = 0.5

    def __post_init__(self) -> None:
        GENERATORS.check(self.generator, "model.generator")
        REASONERS.check(self.reasoner, "model.reasoner")
        self._at_least(1, "graph_layers", "graph_heads", "graph_tokens", "graph_width")
        self._at_least(0, "graph_window", "reply_weight", "problem_weight", "adapter_rank", "adapter_scale")
        require(self.adapter_rank or self.adapter_scale == 1, "model.adapter_scale needs a model with an adapter")


@dataclass(frozen=True)
class ScratchConfig(Section):
    """The transformer that `model.backbone="scratch"` builds."""

    NAME = "scratch"
    tokenizer: str = ""
    vocab_size: int = 8000
    width: int = 128
    heads: int = 4
    encoder_layers: int = 2
    decoder_layers: int = 2
    dropout: float = 0.1

    def __post_init__(self) -> None:
        self._at_least(1, "width", "heads", "encoder_layers", "decoder_layers")
        self._at_least(300, "vocab_size")
        require(self.width % self.heads == 0, "scratch.width must be a multiple of scratch.heads")
        require(0 <= self.dropout < 1, "scratch.dropout must be at least 0 and below 1")


@dataclass(frozen=True)
class IntentionConfig(Section):
    NAME = "intentions"
    table: str = "esconv"
    model: str = ""
    rewrite: bool = True
    missing: str = "infer"

    def __post_init__(self) -> None:
        _one_of("intentions.missing", self.missing, "infer", "error", "skip")


@dataclass(frozen=True)
class TrainConfig(Section):
    NAME = "train"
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
    skip_personal: bool = False
    log_every: int = 10
    checkpoint_every: int = 500
    validate_every: int = 0
    eval_examples: int = 0
    test: bool = True
    profile_step: int = 0

    def __post_init__(self) -> None:
        self._at_least(1, "epochs", "batch_size", "log_every", "checkpoint_every")
        self._at_least(0, "steps", "learning_rate", "new_parameter_scale", "warmup_steps", "weight_decay")
        self._at_least(0, "validate_every", "eval_examples", "profile_step")
        require(0 <= self.beta1 < 1 and 0 <= self.beta2 < 1, "train.beta1 and train.beta2 must be in [0, 1)")
        require(self.clip_norm > 0, "train.clip_norm must be above 0")
        require(0 <= self.seed < 2**32, "train.seed must be between 0 and 4294967295")


@dataclass(frozen=True)
class MeshConfig(Section):
    """How the work is laid on the hardware at hand. None of it changes what is computed, but for rounding."""

    NAME = "mesh"
    fsdp: int = 1
    accumulate: int = 1
    remat: bool = False
    precision: str = "auto"
    eval_batch_size: int = 32

    def __post_init__(self) -> None:
        self._at_least(1, "fsdp", "accumulate", "eval_batch_size")
        _one_of("mesh.precision", self.precision, "auto", "float32", "bfloat16", "int8")


@dataclass(frozen=True)
class DecodeConfig(Section):
    NAME = "decode"
    method: str = "sample"
    beams: int = 10
    samples: int = 0
    temperature: float = 0.7
    top_p: float = 0.9
    top_k: int = 0
    repetition_penalty: float = 1.0
    length_penalty: float = 1.0
    no_repeat_ngram: int = 3
    min_length: int = 10
    max_length: int = 40
    seed: int = 0
    strategy: str = ""
    barred_strategies: str = ""

    def __post_init__(self) -> None:
        _one_of("decode.method", self.method, "sample", "beam")
        self._at_least(1, "beams", "max_length")
        self._at_least(0, "samples", "top_k", "no_repeat_ngram", "min_length")
        require(self.repetition_penalty > 0, "decode.repetition_penalty must be above 0")
        require(max(self.beams, self.samples) <= MAX_CANDIDATES, f"decode.beams and .samples stop at {MAX_CANDIDATES}")
        require(self.temperature > 0, "decode.temperature must be above 0; for greedy replies use one beam")
        require(0 < self.top_p <= 1, "decode.top_p must be above 0 and at most 1")
        require(self.min_length <= self.max_length, "decode.min_length must not exceed decode.max_length")
        require(0 <= self.seed < 2**32, "decode.seed must be between 0 and 4294967295")

    def allowed_strategies(self, known: Sequence[str]) -> list[bool]:
        """Which of a model's strategies a reply may have."""
        forced = " ".join(self.strategy.lower().split())
        barred = {" ".join(name.split()) for name in self.barred_strategies.lower().split(",")} - {""}
        for name in sorted({forced, *barred} - {""}):
            require(known, "decode.strategy and .barred_strategies need a model trained with model.predict_strategy")
            require(name in known, f'"{name[:80]}" is not a strategy of this model; choose from {", ".join(known)}')
        allowed = [name not in barred and forced in ("", name) for name in known]
        require(any(allowed) or not known, "decode.barred_strategies leaves no strategy to reply with")
        return allowed


@dataclass(frozen=True)
class SelectionConfig(Section):
    NAME = "select"
    method: str = "best"
    reranker: str = ""  # The folder that `causality build` wrote.
    spacy_model: str = SPACY_MODEL
    stock_penalty: float = 0.7  # Specific mode: what a reply loses if all its bigrams are stock phrases.
    echo_penalty: float = 0.5  # Specific and fresh: what a reply loses if all of it repeats the history.
    history_turns: int = 2  # Events are taken from this many of the newest turns.
    strength: float = 0.2  # The paper's lambda.
    max_override: float = _BY_MODE  # The most that a link may add to a score, in nats per token.
    min_lift: float = _BY_MODE  # A link must have a higher lift to count.
    threshold: float = 0.8  # Embedding mode: the cosine that both ends of a stored pair must reach.
    bandwidth: float = 0.1  # Kernel mode: tau.
    prior: float = 0.1  # Kernel mode: the count that pulls thin evidence towards no link.

    def __post_init__(self) -> None:
        for name in self.chain:
            SELECTORS.check(name, "a part of select.method" if "+" in self.method else "select.method")
        require(
            "best" not in self.chain and not {"consensus", "specific"} & set(self.chain[1:]),
            'in select.method, "best" stands alone, and "consensus" or "specific" comes first',
        )
        steps = ["causal" if name in CAUSAL_MODES else name for name in self.chain]
        require(len(set(steps)) == len(steps), "select.method may name each selector once, and one causal mode")
        require(0 <= self.stock_penalty <= 100, "select.stock_penalty must be from 0 to 100")
        require(0 <= self.echo_penalty <= 100, "select.echo_penalty must be from 0 to 100")
        require(self.history_turns >= 1, "select.history_turns must be at least 1")
        require(0 <= self.strength <= 10, "select.strength must be from 0 to 10")
        require(self.link_limits[1] >= 0, "select.max_override must be 0 or more, or -1 for the mode's own")
        require(2 <= self.link_limits[0] < math.inf, "select.min_lift must be at least 2, or -1 for the mode's own")
        require(0 < self.threshold < 1, "select.threshold must be between 0 and 1")
        require(0.01 <= self.bandwidth <= 10, "select.bandwidth must be from 0.01 to 10")
        require(1e-9 <= self.prior <= 1e9, "select.prior must be from 1e-9 to 1e9")

    @property
    def chain(self) -> tuple[str, ...]:
        """The selectors that score the candidates, in order."""
        return () if self.method == "best" else tuple(self.method.split("+"))

    @property
    def link_limits(self) -> tuple[float, float]:
        """`min_lift` and `max_override`. The paper's two modes follow its rule, and ours are stricter."""
        lift, override = (2.0, math.inf) if self.causal_mode in ("exact", "embedding") else (8.0, 0.5)
        return (
            lift if self.min_lift == _BY_MODE else self.min_lift,
            override if self.max_override == _BY_MODE else self.max_override,
        )

    @property
    def needs_candidates(self) -> bool:
        return bool(self.chain)

    @property
    def causal_mode(self) -> str:
        """One of `CAUSAL_MODES`, or "" for a method that needs no re-ranker."""
        return next((name for name in self.chain if name in CAUSAL_MODES), "")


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

    def _sections(self) -> dict[str, Section]:
        return {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}

    def built_in(self) -> dict[str, dict[str, Any]]:
        """By section, without the settings that extensions add."""
        return {name: section.built_in() for name, section in self._sections().items()}

    def nested(self) -> dict[str, dict[str, Any]]:
        return {name: section.built_in() | section.extended() for name, section in self._sections().items()}

    def flat(self) -> dict[str, Any]:
        return flatten(self.nested())

    def updated(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with dotted keys set, as in {"train.steps": 50}. Text is read as the key's type."""
        known = self.flat()
        for key in changes:
            if key not in known:
                raise UserError(f'unknown config key "{key}"{_suggestion(key, known)}')
        return self.restored({key: _convert(key, value, type(known[key])) for key, value in changes.items()})

    def restored(self, values: Mapping[str, Any]) -> "Config":
        """A copy with stored values, which may be those of an extension that is not loaded."""
        changes: dict[str, dict[str, Any]] = {name: {} for name in self._sections()}
        for key, value in values.items():
            section, name = key.split(".")
            changes[section][name] = value
        return Config(**{name: section.replaced(changes[name]) for name, section in self._sections().items()})

    def paths(self) -> list[str]:
        """The settings' values that may name a file."""
        return [value for key, value in self.flat().items() if value != PATH_SETTINGS.get(key, value)]

    def reads_extras(self) -> bool:
        """Whether the corpus's other fields may reach the model or the selector."""
        return bool(self.needs()) or self.model.generator in ("moel", "mime")

    def needs(self) -> list[dict[str, str]]:
        """The registered parts that these settings name, each with its file."""
        used = [(GENERATORS, self.model.generator), (REASONERS, self.model.reasoner)]
        used += [(SELECTORS, name) for name in self.select.chain]
        return [
            {"kind": parts.kind, "name": name, "file": parts.added[name].file}
            for parts, name in used
            if name in parts.added
        ]


def add_setting(key: str, default: Any, file: str) -> None:
    sections, (section, _, name) = Config()._sections(), str(key).partition(".")
    require(section in sections, f'the setting "{key}" must begin with a section: {", ".join(sections)}')
    require(not hasattr(type(sections[section]), name), f'the setting "{key}" is built in; choose another name')
    require(type(default) in (bool, int, float, str), f'the default of "{key}" must be a bool, a number or a text')
    SETTINGS.add(key, default, file)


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
    except KeyError, ValueError:
        pass
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
    raise UserError(f'{key} must be {wanted}, not "{value}"')
