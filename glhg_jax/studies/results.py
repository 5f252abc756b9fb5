"""A scored run in a form to publish: its metrics, each dialogue's scores and its replies, and none of the corpus."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import jax
from etils import epath

from glhg_jax.base.errors import require
from glhg_jax.base.files import json_lines, read_records, read_versioned, write_bytes, write_json
from glhg_jax.base.hub import is_hub_name
from glhg_jax.config import CAUSAL_MODES, PATH_SETTINGS, Config
from glhg_jax.data.corpus import corpus_digest, extras_digest
from glhg_jax.metrics.generations import parse_generation
from glhg_jax.metrics.intervals import dialogue_scores
from glhg_jax.metrics.outputs import REPLIES, RESULT_FORMAT, RESULT_VERSION, SUMMARY
from glhg_jax.metrics.systems import System
from glhg_jax.store.contents import contents_of
from glhg_jax.studies.evaluation import Examples, Row

_DIALOGUES = "dialogues.jsonl"
_PUBLIC_FIELDS = ("sample_id", "turn", "reply", "problem_type", "strategy", "predicted_strategy", "loss", "token_num")
_CONTENT = "the content of "
_OF_CAUSAL_MODES = ("select.min_lift", "select.max_override")
# Settings that change no result, or that the corpus's digest stands for.
_UNRECORDED = ("mesh.", "data.source", "train.log_every", "train.checkpoint_every", "train.test", "train.profile_step")


def origin_of(config: Config, examples: Examples) -> dict[str, Any]:
    """What a result depends on. A local path is cut to its last name, so that it tells nothing of the machine."""
    settings = {
        key: PurePath(value).name if key in PATH_SETTINGS and not is_hub_name(value) else value
        for key, value in config.flat().items()
        if not key.startswith(_UNRECORDED)
    }
    scored = {"corpus": corpus_digest(examples.corpus), "split": examples.split, "examples": len(examples.points)}
    scored |= {"extra fields": extras_digest(examples.corpus)} if config.reads_extras() else {}
    return scored | settings | {f"{_CONTENT}{key}": digest for key, digest in contents_of(config).items()}


def _hardware() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}, {cores} host core(s)"


def _rounded(row: Row) -> Row:
    return {name: round(value, 6) if isinstance(value, float) else value for name, value in row.items()}


@dataclass(frozen=True)
class Result:
    path: epath.Path

    def exists(self) -> bool:
        return (self.path / SUMMARY).exists()

    def write(self, origin: dict[str, Any], metrics: Row, rows: Sequence[Row], **more: Any) -> None:
        """The summary comes last, and marks the result as whole."""
        (self.path / SUMMARY).unlink(missing_ok=True)
        public = ({name: row[name] for name in _PUBLIC_FIELDS if name in row} for row in rows)
        write_bytes(self.path / REPLIES, json_lines(map(_rounded, public)))
        scores = dialogue_scores([parse_generation(row, str(self.path)) for row in rows])
        dialogues = ({"sample_id": int(number)} | found for number, found in scores.items())
        write_bytes(self.path / _DIALOGUES, json_lines(map(_rounded, dialogues)))
        header = {"format": RESULT_FORMAT, "version": RESULT_VERSION, "metrics": metrics}
        write_json(self.path / SUMMARY, header | more | {"scored_on": _hardware(), "origin": origin})

    def origin(self) -> dict[str, Any]:
        return read_versioned(self.path / SUMMARY, RESULT_FORMAT, RESULT_VERSION)["origin"]

    def refuse_if_different(self, origin: dict[str, Any]) -> None:
        """A setting that is newer than the result had its default then, and a content that it lacks is not known."""
        unknown = {key: value for key, value in origin.items() if key.startswith(_CONTENT)}
        stored = Config().flat() | unknown | self.origin()
        if (stored["intentions.missing"], origin.get("intentions.missing")) == ("error", "infer"):
            stored["intentions.missing"] = "infer"  # No intention was missing, or there would be no result.
        unused = () if set(stored["select.method"].split("+")) & set(CAUSAL_MODES) else _OF_CAUSAL_MODES
        differences = [
            f"{key} was {stored.get(key)!r} and is now {value!r}"
            for key, value in origin.items()
            if value != stored.get(key) and key not in unused
        ]
        require(not differences, f"{self.path} holds another result: {'; '.join(differences)}. Choose another folder")

    def system(self, examples: Examples) -> System:
        """Its replies, beside the corpus's references."""
        path = self.path / REPLIES
        records = [record for _, record in read_records(path)]
        places = [(row["sample_id"], row["turn"]) for row in examples.rows({} for _ in examples.points)]
        require(places == [(r.get("sample_id"), r.get("turn")) for r in records], f"{path} is damaged: examples differ")
        return System(str(self.path), [parse_generation(row, str(path)) for row in examples.rows(records)], [])
