"""Everything about a model but its weights, as a run directory or an export stores it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import tokenizers
from etils import epath
from jax.sharding import Mesh

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import read_text, read_versioned, write_bytes, write_json
from glhg_jax.config import GENERATORS, REASONERS, SELECTORS, Config, flatten
from glhg_jax.data.examples import ExampleEncoder
from glhg_jax.data.template import Template
from glhg_jax.data.tokenizer import Tokenizer
from glhg_jax.decoding.rules import Rules
from glhg_jax.devices.precision import decodes_in_int8, product_type
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.catalogue import generator_type
from glhg_jax.model.generator import Generator
from glhg_jax.store.base_weights import Base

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
    settings = flatten(record["config"])
    if record["version"] == 1 and settings["intentions.missing"] == "error":  # There was no model to infer them with.
        settings["intentions.missing"] = "infer"
    return Config().restored(extensions["settings"]).updated(settings)


@dataclass(frozen=True)
class Manifest:
    """`digests` name the corpus and the intentions that the model was trained on. An adapter has a `base`."""

    config: Config
    architecture: Architecture
    tokenizer: Tokenizer
    problem_types: tuple[str, ...] = ()
    strategies: tuple[str, ...] = ()
    digests: dict[str, str] = field(default_factory=dict)
    base: Base | None = None

    def __post_init__(self) -> None:
        """JAX does not raise on an index out of range, so every length is checked here."""
        model, shape = self.config.model, self.architecture
        self.config.decode.allowed_strategies(self.strategies)
        for name, length in self._lengths().items():
            require(
                length <= shape.positions, f"{name} needs {length} positions, and the backbone has {shape.positions}"
            )
        require(shape.decoder_only or not model.instruction, "model.instruction needs a decoder-only backbone")
        has_heads = model.reasoner not in (("none",) if shape.decoder_only else ("concat", "none"))
        width = model.graph_width if shape.decoder_only else shape.width
        require(
            not has_heads or model.generator != "glhg" or width % model.graph_heads == 0,
            f"model.graph_heads must divide the nodes' width, {width}",
        )

    @property
    def longest_reply(self) -> int:
        """The most tokens that the backbone has positions for."""
        return self.architecture.positions - self._lengths()["data.reply_length"] + self.config.data.reply_length

    def _lengths(self) -> dict[str, int]:
        """The positions that each setting needs."""
        data, model, decoder_only = self.config.data, self.config.model, self.architecture.decoder_only
        lengths = {"data.history_length": data.history_length}
        lengths |= {"data.situation_length": data.situation_length} if model.use_situation else {}
        lengths |= {"data.intention_length": data.intention_length} if model.use_intention else {}
        if (model.reasoner == "none" or model.generator in ("moel", "mime")) and not decoder_only:
            lengths = {" + ".join(lengths): sum(lengths.values())}
        lead = len(self.architecture.prefix) - 1 + bool(self.strategies) + decoder_only * data.history_length
        replies = {"data.reply_length": data.reply_length, "decode.max_length": self.config.decode.max_length}
        return lengths | {name: length + lead for name, length in replies.items()}

    @property
    def _strategy_tokens(self) -> range:
        return range(self.architecture.vocab_size, self.architecture.vocab_size + len(self.strategies))

    def model(self, mesh: Mesh | None = None) -> Generator:
        shape = dataclasses.replace(
            self.architecture,
            vocab_size=self._strategy_tokens.stop,
            new_tokens=len(self.strategies),
            adapter_rank=self.config.model.adapter_rank,
            adapter_scale=self.config.model.adapter_scale,
        )
        dtype = product_type(self.config.mesh.precision, shape.width)
        kind = generator_type(self.config.model.generator, shape)
        int8 = decodes_in_int8(self.config.mesh.precision, shape.width)
        return kind(shape, self.config.model, len(self.problem_types), dtype, self.config.mesh.remat, mesh, int8)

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
            top_k=decode.top_k,
            repetition_penalty=decode.repetition_penalty,
        )

    def write(self, directory: epath.Path, name: str, files: Sequence[str] = ()) -> None:
        """`name` is RUN_FILE or EXPORT_FILE. An export lists its other `files`, for those who download it."""
        built_in = flatten(self.config.built_in())
        added = {key: value for key, value in self.config.flat().items() if key not in built_in}
        record = {
            "format": _FORMATS[name],
            "version": _VERSION,
            "config": self.config.built_in(),
            "extensions": {"needs": self.config.needs(), "settings": added},
            "architecture": dataclasses.asdict(self.architecture),
            "tokenizer": {key: getattr(self.tokenizer, key) for key in ("kind", "size", "start", "end", "unknown")},
            "template": self.tokenizer.template and dataclasses.asdict(self.tokenizer.template),
            "base": self.base and self.base._asdict(),
            "problem_types": self.problem_types,
            "strategies": self.strategies,
            "digests": self.digests,
            "files": files,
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
            shape: Any = {key: tuple(x) if isinstance(x, list) else x for key, x in record["architecture"].items()}
            template, base = record.get("template"), record.get("base")
            backend = tokenizers.Tokenizer.from_str(read_text(directory / "tokenizer.json"))
            return cls(
                _config(record, directory),
                Architecture(**shape),
                Tokenizer(
                    backend, **record["tokenizer"], template=Template.from_record(template) if template else None
                ),
                tuple(record["problem_types"]),
                tuple(record["strategies"]),
                record["digests"],
                Base(**base) if base else None,
            )
        except UserError:
            raise
        except Exception as error:  # The tokenizers library raises plain exceptions.
            raise UserError(f"{directory}: its config or tokenizer is damaged ({first_line(error)})") from error
