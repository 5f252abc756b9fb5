"""One trained model under several decoding and selection settings. Those that decode alike share candidates."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import jax
from etils import epath

from glhg_jax.base.errors import require
from glhg_jax.base.files import json_lines, read_records, write_bytes, write_json
from glhg_jax.data.batch import Batch
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.corpus import corpus_digest
from glhg_jax.devices.processes import on_leader
from glhg_jax.inference.predictor import Generated, Predictor
from glhg_jax.metrics.generations import parse_generation
from glhg_jax.metrics.intervals import Estimate, compare
from glhg_jax.metrics.systems import System
from glhg_jax.store.checkpoints import checksum
from glhg_jax.studies.evaluation import Examples, Row
from glhg_jax.studies.results import Result, origin_of
from glhg_jax.studies.tables import Tables
from glhg_jax.supporter import Supporter

log = logging.getLogger(__name__)
_MARK = "sweep.json"


@dataclass(frozen=True)
class Sweep:
    """`folder` gets each setting's rows, and the candidates, which a later sweep takes up again."""

    supporter: Supporter
    examples: Examples
    folder: epath.Path
    results: epath.Path

    def _candidates(self, predictor: Predictor, batch: Batch) -> list[Generated]:
        """Stored under a digest of all that they depend on: the weights, the inputs and the decoding settings."""
        decode, precision = predictor.manifest.config.decode, predictor.manifest.model().dtype
        identity = (
            int(checksum(predictor.params)),
            decode,
            predictor.manifest.config.model,
            predictor.candidate_count,
            precision,
        )
        digest = hashlib.sha256(repr(identity).encode() + b"".join(field.tobytes() for field in jax.tree.leaves(batch)))
        path = self.folder / "candidates" / f"{digest.hexdigest()[:24]}.jsonl"
        if not on_leader(path.exists):
            rows = [
                {
                    "candidates": list(map(astuple, item.candidates)),
                    "problem_type": item.problem_type,
                    "strategy": item.predicted_strategy,
                }
                for item in predictor.generate(batch)
            ]
            on_leader(lambda: write_bytes(path, json_lines(rows), private=True))
        return [
            Generated([Candidate(*fields) for fields in row["candidates"]], row["problem_type"], None, row["strategy"])
            for _, row in read_records(path)
        ]

    def _score(self, name: str, supporter: Supporter, intentions: list[str], batch: Batch) -> tuple[Row, System]:
        log.info("Setting %s", name)
        examples = self.examples
        replies = supporter.choose(examples.points, intentions, self._candidates(supporter.predictor, batch))
        rows = examples.rows(reply.as_row() | {"selected": reply.selection.index} for reply in replies)
        metrics = examples.text_metrics(rows) | examples.selection_metrics(supporter.selector, replies)
        on_leader(lambda: write_bytes(self.folder / f"{name}.jsonl", json_lines(rows), private=True))
        on_leader(lambda: Result(self.results / name).write(origin_of(supporter.config, examples), metrics, rows))
        return metrics, System(name, [parse_generation(row, name) for row in rows], [])

    def _claim_folders(self, weights: int) -> None:
        """Each holds the scores of one model on one set of examples."""
        examples = self.examples
        scored = {"split": examples.split, "examples": len(examples.points), "corpus": corpus_digest(examples.corpus)}
        for summary in self.results.glob("*/metrics.json"):
            Result(summary.parent).refuse_if_different(scored)
        mark, marks = scored | {"weights": weights}, [folder / _MARK for folder in (self.folder, self.results)]
        for path in (path for path in marks if path.exists()):
            other = [key for key, value in read_records(path)[0][1].items() if value != mark.get(key)]
            require(not other, f"{path.parent} holds a sweep with other {' and '.join(other)}. Choose another folder")
        for path in marks:
            write_json(path, mark)

    def run(self, settings: Mapping[str, Mapping[str, str]]) -> str:
        """Writes the tables beside the results, and returns them as Markdown."""
        supporters = {name: self.supporter.with_settings(changes) for name, changes in settings.items()}
        weights = int(checksum(self.supporter.predictor.params))
        on_leader(lambda: self._claim_folders(weights))
        inputs = self.supporter.inputs(self.examples.points)
        metrics, systems = zip(*(self._score(name, each, *inputs) for name, each in supporters.items()), strict=True)
        rows = [
            (name, _joined(plain, found))
            for name, plain, found in zip(settings, metrics, compare(systems), strict=True)
        ]
        tables = Tables(
            {"Scores": rows},
            {f"Paired differences from {rows[0][0]}": rows[1:]} if rows[1:] else {},
            f"On {len(self.examples.points):,} {self.examples.split} examples.",
            "Brackets are 95% bootstrap intervals over dialogues.",
        )
        record = {name: {score: estimate._asdict() for score, estimate in found.items()} for name, found in rows}
        on_leader(lambda: tables.write(self.results, record))
        return tables.markdown()


def _joined(metrics: Row, estimates: dict[str, Estimate]) -> dict[str, Estimate]:
    """The scores that have intervals, and those that have none. Predicted labels are the same in every setting."""
    scores = {name: Estimate(value) for name, value in metrics.items() if value is not None} | estimates
    return {name: estimate for name, estimate in scores.items() if not name.startswith(("problem_", "strategy_"))}
