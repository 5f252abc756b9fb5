"""Time and memory of each causal mode on a large table: python benchmarks/rerank.py --reranker=DIR

The re-ranker's own table is grown to --pairs by adding copies of itself whose events are renamed and slightly moved, so
the vectors cluster, and popular events are popular, as in real knowledge. A turn has 8 history events and 20 candidates
of 1 to 4 events each, no two alike, drawn as often as the table uses them. Parsing is left out; encoding the events,
matching and naming the links are timed. Each mode runs in a process of its own, so its peak memory is its own too.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import jax
import numpy as np

from glhg_jax.causality import store
from glhg_jax.causality.engine import Engine
from glhg_jax.causality.events import Mention
from glhg_jax.causality.matching import HISTORY_EVENTS
from glhg_jax.causality.table import CausalTable
from glhg_jax.config import SPACY_MODEL, TABLE_MODES, SelectionConfig

CANDIDATES = 20


def grow(source: str, target: str, pairs: int) -> None:
    reranker, random = store.load(source), np.random.default_rng(0)
    table = reranker.table
    # Each new pair is a row of the table in one of its copies. Copy c of event e has the id c * len(events) + e.
    copy, row = np.divmod(np.arange(pairs), len(table))
    row = random.permutation(len(table))[row]
    ends = np.stack([table.cause[row], table.effect[row]]) + copy * len(table.events)
    used, ends = np.unique(ends, return_inverse=True)  # Renumbers the events that some pair uses.
    copies, originals = np.divmod(used, len(table.events))
    events = [
        table.events[original]._replace(subject=f"copy{number}") if number else table.events[original]
        for number, original in zip(copies, originals, strict=True)
    ]
    vectors = reranker.vectors[originals]
    vectors += 0.02 * random.standard_normal(vectors.shape, np.float32) * (copies > 0)[:, None]
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    cause, effect = ends.reshape(2, -1).astype(np.int32)
    grown = CausalTable(events, cause, effect, table.count[row])
    store.save(replace(reranker, table=grown, vectors=vectors), target)


def measure(folder: str, mode: str, turns: int, spacy_model: str) -> dict[str, object]:
    engine, random = Engine(store.load(folder), spacy_model), np.random.default_rng(1)
    scorer, table = engine.scorer(SelectionConfig(mode)), engine.reranker.table
    usage = table.marginals.sum(axis=0) * [not event.subject.startswith("copy") for event in table.events]

    def one_turn() -> float:
        ends = HISTORY_EVENTS + np.cumsum([0, *random.integers(1, 5, CANDIDATES)])
        drawn = random.choice(len(usage), ends[-1], replace=False, p=usage / usage.sum())
        history, *candidates = ([Mention(table.events[i]) for i in part] for part in np.split(drawn, ends[:-1]))
        start = time.perf_counter()
        scorer.links(history, candidates)
        return 1000 * (time.perf_counter() - start)

    first, compilations = one_turn(), []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compilations.append(event))
    times = [one_turn() for _ in range(turns)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "mode": mode,
        "pairs": len(table),
        "events": len(table.events),
        "first_turn_ms": round(first),
        "median_ms": round(float(np.median(times)), 1),
        "p95_ms": round(float(np.percentile(times, 95)), 1),
        "peak_memory_mb": round(peak / 2**20),
        "recompilations": sum("backend_compile" in event for event in compilations),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reranker", required=True, metavar="DIR")
    parser.add_argument("--pairs", type=int, default=420_000)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--spacy_model", default=SPACY_MODEL)
    args = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        pool.submit(grow, args.reranker, folder, args.pairs).result()
        for mode in TABLE_MODES:
            print(json.dumps(pool.submit(measure, folder, mode, args.turns, args.spacy_model).result()), flush=True)


if __name__ == "__main__":
    main()
