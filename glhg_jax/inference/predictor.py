"""A model with its weights on a mesh: likelihoods and candidate replies for any number of examples."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax.sharding import Mesh

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike
from glhg_jax.data.batch import PAD, PADDED, Batch, Capacity
from glhg_jax.data.batches import Plan, Planner, capacity_for
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.feed import feed
from glhg_jax.decoding.rules import Settings
from glhg_jax.decoding.search import Found, search
from glhg_jax.devices.mesh import make_mesh, replicated
from glhg_jax.devices.precision import exact_products, on_cpu
from glhg_jax.devices.progress import progress_bar
from glhg_jax.model.generator import Generator, Params, Scores
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.saved import load_params

_SAMPLES_FOR_SELECTION = 20
# Bounds the logits and the cache of one decoding call.
_HYPOTHESES_PER_DEVICE = 320
_SPARE_CAPACITY = 0.02
# Below this many hypotheses a CPU's step is bound by reading the weights, and dropping the finished ones gains nothing.
_NARROWEST_LOOP = 32
NAN_CAUSES = "Its weights have diverged, or an extension exceeds a capacity by using tokens that its token_loads omits"


class Generated(NamedTuple):
    """Candidates come best first. `attention` is the global and the local node's, to each token of the history."""

    candidates: list[Candidate]
    problem_type: str
    attention: np.ndarray | None
    predicted_strategy: str = ""


@dataclass
class Recollection:
    """The work of one conversation's last turn, which its next one goes on from."""

    held: Any = None


def _label(names: Sequence[str], index: Any) -> str:
    return "" if index == PAD else names[index]


def _score(params: Params, batch: Batch, *, model: Generator, capacity: Capacity) -> Any:
    return model.apply({"params": params}, batch, capacity)


@cache
def _compiled(function: Callable[..., Any], mesh: Mesh, **static: Any) -> Callable[..., Any]:
    """Results are replicated, so that every host can read them."""
    return jax.jit(partial(function, **static), out_shardings=replicated(mesh))


@dataclass(frozen=True)
class Predictor:
    manifest: Manifest
    params: Params
    mesh: Mesh
    # Filled when first needed, and shared by the copies that `with_manifest` makes.
    _prepared: list[Any] = field(default_factory=list, repr=False)
    _capacities: dict[tuple[str, int], Capacity] = field(default_factory=dict, repr=False)

    def with_manifest(self, **changes: Any) -> "Predictor":
        """The same weights under other decoding settings, or another forced prefix."""
        return replace(self, manifest=replace(self.manifest, **changes))

    def score(self, examples: Batch, name: str = "score") -> Scores:
        def run(batch: Batch, capacity: Capacity, _: np.ndarray) -> Any:
            return _compiled(_score, self.mesh, model=model, capacity=capacity)(self.params, batch)

        model = self.manifest.model(self.mesh)
        return self._map(name, run, examples, self._rows_per_device(1))

    @property
    def candidate_count(self) -> int:
        decode, select = self.manifest.config.decode, self.manifest.config.select
        samples = decode.samples or (_SAMPLES_FOR_SELECTION if select.needs_candidates else 1)
        return decode.beams if decode.method == "beam" else samples

    def generate(
        self, examples: Batch, seeds: Sequence[int] | None = None, recollection: Recollection | None = None
    ) -> list[Generated]:
        """`seeds`, one for each example, take the place of `decode.seed`. A `recollection` changes only the speed."""
        return self._generated(self._search(examples, seeds, recollection or Recollection(), score=False))

    def generate_and_score(self, examples: Batch) -> tuple[list[Generated], Scores]:
        """Encodes each example once for both."""
        found = self._search(examples, None, Recollection(), score=True)
        return self._generated(found), cast(Scores, found.scores)

    def _search(self, examples: Batch, seeds: Sequence[int] | None, last: Recollection, *, score: bool) -> Found:
        manifest, decode, count = self.manifest, self.manifest.config.decode, self.candidate_count
        model = manifest.model(self.mesh)
        static = {
            "model": model,
            "rules": manifest.rules(),
            "method": decode.method,
            "count": count,
            "score": score,
        }
        prepared = self._for_decoding()
        seed_of = np.full(len(examples.row), decode.seed if seeds is None else seeds, np.uint32)
        settings = (
            *np.array([decode.temperature, decode.top_p, decode.length_penalty], np.float32),
            *np.array([decode.min_length, decode.max_length], np.int32),
            np.array(decode.allowed_strategies(manifest.strategies), bool),
        )

        def run(batch: Batch, capacity: Capacity, rows: np.ndarray) -> Any:
            hypotheses = len(batch.row) // self.mesh.size * count
            halvings = int(math.log2(max(1, hypotheses // max(_NARROWEST_LOOP, count)))) if on_cpu() else 0
            recall = None
            if len(batch.row) == 1 and not score:
                recall = last.held or model.blank_recall(jax.device_get(batch))
            found = _compiled(search, self.mesh, capacity=capacity, halvings=halvings, **static)(
                self.params,
                prepared,
                batch,
                Settings(seed_of[rows], *settings),
                jax.device_put(recall, replicated(self.mesh)),
            )
            last.held = found.recall
            return found._replace(recall=None)

        return self._map("generate and score" if score else "generate", run, examples, self._rows_per_device(count))

    def _generated(self, found: Found) -> list[Generated]:
        return [
            Generated(
                [self._candidate(*parts) for parts in zip(*hypotheses, strict=True) if parts[1] != -np.inf],
                _label(self.manifest.problem_types, found.problem_type[row]),
                None if found.attention is None else np.asarray(found.attention[row]),
                _label(self.manifest.strategies, predicted[0]),
            )
            for row, (*hypotheses, predicted) in enumerate(zip(*found.hypotheses, strict=True))
        ]

    def _for_decoding(self) -> Any:
        if not self._prepared:
            model = self.manifest.model()
            with exact_products(model.dtype):
                self._prepared[:] = [model.for_decoding(self.params)]
        return self._prepared[0]

    def _candidate(self, tokens: np.ndarray, log_prob: float, strategy: int) -> Candidate:
        tokenizer, written = self.manifest.tokenizer, tokens[tokens != PAD]
        text = tokenizer.decode(written[written != tokenizer.end].tolist())
        return Candidate(text, float(log_prob), len(written), _label(self.manifest.strategies, strategy))

    def _rows_per_device(self, hypotheses: int) -> int:
        return max(1, min(self.manifest.config.mesh.eval_batch_size, _HYPOTHESES_PER_DEVICE // hypotheses))

    def _capacity(self, name: str, planner: Planner, plan: Plan, rows: int) -> Capacity:
        """The first long job sets it, with a little to spare. One that needs more runs padded, not recompiled."""
        if len(plan) < planner.batches_to_pack or rows == 1:
            return PADDED
        needs = planner.needs(plan, rows)
        roomy = capacity_for(needs * (1 + _SPARE_CAPACITY), 2 * rows)
        capacity = self._capacities.setdefault((name, rows), roomy)
        return capacity if np.all(needs <= capacity) else PADDED

    def _map(
        self, name: str, run: Callable[[Batch, Capacity, np.ndarray], Any], examples: Batch, most_rows: int
    ) -> Any:
        """Runs fixed-shape batches, and returns the real rows' results in the examples' order."""
        count = len(examples.row)
        # Few examples get a smaller batch, in powers of four so that few shapes are ever compiled.
        rows = min(most_rows, next(4**power for power in itertools.count() if 4**power * self.mesh.size >= count))
        planner = self.manifest.model().planner(examples)
        plan = planner.epoch(rows * self.mesh.size, rows, (0,), training=False)
        capacity = self._capacity(name, planner, plan, rows)
        results: list[Any] = []
        with progress_bar(name, len(plan), "batch") as bar, exact_products(self.manifest.model().dtype):
            for batch_rows in plan:
                results.append(run(feed(examples, batch_rows, self.mesh), capacity, batch_rows))
                if len(results) > 1:
                    results[-2] = jax.device_get(results[-2])  # One batch behind, so that the devices never wait.
                bar.update()
        order = np.argsort(plan.ravel())[-count:]  # The empty slots, which are PAD, sort first.
        found = jax.tree.map(lambda *parts: np.concatenate(parts)[order], *results)
        require(not any(np.isnan(x).any() for x in jax.tree.leaves(found)), f"the model gave NaN. {NAN_CAUSES}")
        return found


def load_predictor(path: PathLike, manifest: Manifest) -> Predictor:
    mesh = make_mesh(manifest.config.mesh.fsdp)
    return Predictor(manifest, load_params(path, manifest, mesh), mesh)
