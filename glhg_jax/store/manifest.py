"""Everything about a model but its weights, as a run directory or an export stores it."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import tokenizers
from etils import epath
from jax.sharding import Mesh

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import read_text, read_versioned, write_bytes, write_json
from glhg_jax.config import GENERATORS, REASONERS, SELECTORS, Config, flatten
from glhg_jax.data.examples import ExampleEncoder
from glhg_jax.data.tokenizer import Tokenizer
from glhg_jax.decoding.rules import Rules
from glhg_jax.devices.precision import product_type
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.generator import Generator
from glhg_jax.model.glhg import Glhg

RUN_FILE, EXPORT_FILE = "run.json", "export.json"
_FORMATS = {RUN_FILE: "glhg run", EXPORT_FILE: "glhg export"}
_VERSION = 2


def _read_record(directory: epath.Path) -> dict[str, Any]:
    for name, kind in _FORMATS.items():
        if (directory / name).exists():
            return read_versioned(directory / name, kind, _VERSION)
    require(directory.exists(), f"{directory}: no such run directory or export")
    raise UserError(f"{directory} is not a run directory or an export: it has no {RUN_FILE} or {EXPORT_FILE}")


def _config(record: dict[str, Any], directory: epath.Path) -> Config:
    """A stored model names the extensions that it needs, and never loads one. Version 1 had none."""
    extensions = record.get("extensions", {"needs": [], "settings": {}})
    loaded = {(parts.kind, name) for parts in (GENERATORS, REASONERS, SELECTORS) for name in parts.added}
    for need in extensions["needs"]:
        kind, name, file = need["kind"], need["name"], need["file"]
        require(
            (kind, name) in loaded,
            f'{directory} needs the {kind} "{name}" of {file}: pass --extension={file}, or in Python import that file',
        )
    return Config().restored(extensions["settings"]).updated(flatten(record["config"]))


@dataclass(frozen=True)
class Manifest:
    """`digests` name the corpus and the intentions that the model was trained on."""

    config: Config
    architecture: Architecture
    tokenizer: Tokenizer
    problem_types: tuple[str, ...] = ()
    strategies: tuple[str, ...] = ()
    digests: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """JAX does not raise on an index out of range, so every length is checked here."""
        data, model, limit = self.config.data, self.config.model, self.architecture.positions
        sources = {"data.history_length": data.history_length}
        sources |= {"data.situation_length": data.situation_length} if model.use_situation else {}
        sources |= {"data.intention_length": data.intention_length} if model.use_intention else {}
        lengths = {" + ".join(sources): sum(sources.values())} if model.reasoner == "none" else sources
        lead = len(self.architecture.prefix) - 1 + bool(self.strategies)
        lengths |= {
            "data.reply_length": data.reply_length + lead,
            "decode.max_length": self.config.decode.max_length + lead,
        }
        self.config.decode.allowed_strategies(self.strategies)
        for name, length in lengths.items():
            require(length <= limit, f"{name} needs {length} positions, and the backbone has {limit}")
        require(
            model.reasoner in ("concat", "none")
            or model.generator != "glhg"
            or self.architecture.width % model.graph_heads == 0,
            f"model.graph_heads must divide the backbone's width, {self.architecture.width}",
        )

    @property
    def _strategy_tokens(self) -> range:
        return range(self.architecture.vocab_size, self.architecture.vocab_size + len(self.strategies))

    def model(self, mesh: Mesh | None = None) -> Generator:
        shape = dataclasses.replace(self.architecture, vocab_size=self._strategy_tokens.stop)
        dtype = product_type(self.config.mesh.precision, shape.width)
        name = self.config.model.generator
        kind = GENERATORS.added[name].value if name in GENERATORS.added else Glhg
        return kind(shape, self.config.model, len(self.problem_types), dtype, self.config.mesh.remat, mesh)

    def encoder(self) -> ExampleEncoder:
        strategies = dict(zip(self.strategies, self._strategy_tokens, strict=True))
        return ExampleEncoder(
            self.config.data, self.config.model, self.tokenizer, self.problem_types, strategies, self.model().features
        )

    def rules(self) -> Rules:
        decode, tokenizer = self.config.decode, self.tokenizer
        return Rules(
            prefix=self.architecture.prefix,
            end=tokenizer.end,
            banned=tokenizer.control_tokens,
            text_size=tokenizer.size,
            strategies=self._strategy_tokens,
            no_repeat_ngram=decode.no_repeat_ngram,
            room=max(decode.max_length, self.config.data.reply_length),
        )

    def write(self, directory: epath.Path, name: str) -> None:
        """`name` is RUN_FILE or EXPORT_FILE."""
        built_in = flatten(self.config.built_in())
        added = {key: value for key, value in self.config.flat().items() if key not in built_in}
        record = {
            "format": _FORMATS[name],
            "version": _VERSION,
            "config": self.config.built_in(),
            "extensions": {"needs": self.config.needs(), "settings": added},
            "architecture": dataclasses.asdict(self.architecture),
            "tokenizer": {key: getattr(self.tokenizer, key) for key in ("kind", "size", "start", "end", "unknown")},
            "problem_types": self.problem_types,
            "strategies": self.strategies,
            "digests": self.digests,
        }
        write_json(directory / name, record)
        write_bytes(directory / "tokenizer.json", self.tokenizer.backend.to_str().encode())

    @staticmethod
    def read_origin(directory: epath.Path) -> tuple[Config, dict[str, str]]:
        """The config and the digests alone, which is all that a trainer killed at its very start may have left."""
        record = _read_record(directory)
        return _config(record, directory), record["digests"]

    @classmethod
    def read(cls, directory: epath.Path) -> "Manifest":
        record = _read_record(directory)
        try:
            shape = record["architecture"] | {"prefix": tuple(record["architecture"]["prefix"])}
            backend = tokenizers.Tokenizer.from_str(read_text(directory / "tokenizer.json"))
            return cls(
                _config(record, directory),
                Architecture(**shape),
                Tokenizer(backend, **record["tokenizer"]),
                tuple(record["problem_types"]),
                tuple(record["strategies"]),
                record["digests"],
            )
        except UserError:
            raise
        except Exception as error:  # The tokenizers library raises plain exceptions.
            raise UserError(f"{directory}: its config or tokenizer is damaged ({first_line(error)})") from error
