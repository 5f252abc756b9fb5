"""Trains and scores variants over seeds, and makes the paper's tables from whatever has finished."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from glhg_jax.base.errors import require
from glhg_jax.base.files import read_records
from glhg_jax.config import Config
from glhg_jax.data.corpus import corpus_digest
from glhg_jax.devices.processes import on_leader
from glhg_jax.metrics.intervals import Estimate, compare_groups
from glhg_jax.store.run_files import TEST_REPLIES, read_rows
from glhg_jax.studies.evaluation import Examples
from glhg_jax.studies.experiment import run_experiment
from glhg_jax.studies.results import Result, origin_of
from glhg_jax.studies.tables import Rows, Tables
from glhg_jax.studies.variants import ABLATIONS, BASELINES, ESCONV_DIGEST, VARIANTS, variant_named

log = logging.getLogger(__name__)


def stored_corpus(results: epath.Path) -> str:
    """The digest of the corpus on which a grid was begun, or ""."""
    return next((Result(path.parent).origin()["corpus"] for path in results.glob("*/seed-*/metrics.json")), "")


@dataclass(frozen=True)
class Grid:
    """`runs` and `results` each hold a folder VARIANT/seed-N. Every run is scored on `examples`."""

    base: Config
    examples: Examples
    runs: epath.Path
    results: epath.Path

    def _owner(self, name: str) -> str:
        """The first variant that is the same model. On a scratch config, the Transformer is the plain backbone."""
        config = variant_named(name).config(self.base, 0)
        return next(other for other in VARIANTS.names if variant_named(other).config(self.base, 0) == config)

    def _result(self, name: str, seed: int) -> Result:
        return Result(self.results / name / f"seed-{seed}")

    def _origin(self, name: str, seed: int) -> dict[str, Any]:
        return origin_of(variant_named(name).config(self.base, seed), self.examples)

    def _finished(self) -> dict[str, list[int]]:
        """The seeds of each variant that has results. They must all be this grid's."""
        finished: dict[str, list[int]] = {}
        for name in VARIANTS.names:
            owner = self._owner(name)
            numbers = (path.name.removeprefix("seed-") for path in (self.results / owner).glob("seed-*"))
            for seed in sorted(map(int, filter(str.isdecimal, numbers))):
                if (result := self._result(owner, seed)).exists():
                    result.refuse_if_different(self._origin(owner, seed))
                    finished.setdefault(name, []).append(seed)
        return finished

    def unfinished(self, names: Sequence[str], seeds: Sequence[int]) -> dict[tuple[str, int], Config]:
        """A seed at a time, so that an unfinished grid already compares all its variants."""
        finished, owners = on_leader(self._finished), dict.fromkeys(map(self._owner, names))
        labelled = any(turn.strategy for dialogue in self.examples.corpus["train"] for turn in dialogue.turns)
        require(
            labelled or "joint" not in owners,
            "the joint baseline needs strategy labels, and the training split has none: leave it out with --variants",
        )
        cells = ((name, seed) for seed in seeds for name in owners if seed not in finished.get(name, []))
        return {(name, seed): variant_named(name).config(self.base, seed) for name, seed in cells}

    def train(self, names: Sequence[str], seeds: Sequence[int]) -> None:
        cells = self.unfinished(names, seeds)
        for number, ((name, seed), config) in enumerate(cells.items(), 1):
            log.info("Run %d of the %d that are left: %s, seed %d", number, len(cells), name, seed)
            self._train_one(name, seed, config)

    def _train_one(self, name: str, seed: int, config: Config) -> None:
        run = self.runs / name / f"seed-{seed}"
        metrics = run_experiment(config, run, len(self.examples.points))

        def publish() -> None:
            validations = [
                {key.removeprefix("validation_"): row[key] for key in row if key.startswith(("step", "validation_"))}
                for row in read_rows(run)
                if "validation_ppl" in row
            ]
            rows = [row for _, row in read_records(run / TEST_REPLIES)]
            self._result(name, seed).write(self._origin(name, seed), metrics or {}, rows, validations=validations)

        if metrics:
            on_leader(publish)

    def write_tables(self) -> str:
        """Writes them beside the results, and returns them as Markdown."""
        if not (finished := self._finished()):
            return "No run has been scored yet.\n"
        groups = [
            [self._result(self._owner(name), seed).system(self.examples) for seed in seeds]
            for name, seeds in finished.items()
        ]
        estimates = dict(zip(finished, compare_groups(groups), strict=True))
        record = {
            name: {"seeds": finished[name]} | {score: estimate._asdict() for score, estimate in found.items()}
            for name, found in estimates.items()
        }
        tables = self._tables(finished, estimates)
        tables.write(self.results, record)
        return tables.markdown()

    def _tables(self, seeds: dict[str, list[int]], estimates: dict[str, dict[str, Estimate]]) -> Tables:
        on_esconv = corpus_digest(self.examples.corpus) == ESCONV_DIGEST

        def rows(names: Sequence[str]) -> Rows:
            found = []
            for name in filter(estimates.__contains__, names):
                variant, count = variant_named(name), len(seeds[name])
                found.append((f"{variant.title}, {count} seed{'s' * (count > 1)}", estimates[name]))
                if on_esconv and variant.printed:
                    printed = {score: Estimate(value) for score, value in variant.printed.items()}
                    found.append((f"*{variant.title}, in the paper*", printed))
            return found

        (first, *others), groups = estimates, {"Ablations": ABLATIONS, "Your variants": tuple(VARIANTS.added)}
        scores = {"Baselines": rows(["glhg", *BASELINES])} if {"glhg", *BASELINES} & set(seeds) else {}
        scores |= {title: rows(["glhg", *names]) for title, names in groups.items() if set(names) & set(seeds)}
        paired = [(variant_named(name).title, estimates[name]) for name in others]
        return Tables(
            scores,
            {f"Paired differences from {variant_named(first).title}": paired} if others else {},
            "Perplexities of different vocabularies do not compare."
            f" Scores are means over seeds, on {len(self.examples.points):,} test examples.",
            "Brackets are 95% bootstrap intervals over dialogues and seeds. With one seed they leave out the variance"
            " between training runs, and with few they understate it.",
        )
