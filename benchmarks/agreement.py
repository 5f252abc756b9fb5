"""Trains, resumes, decodes and re-ranks on the device at hand, and prints the numbers for gpu_check.py to compare.

python agreement.py PART MODEL SOURCE
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import STEP_SETTINGS

from glhg_jax import Supporter
from glhg_jax.base.files import locate
from glhg_jax.causality.events import Event
from glhg_jax.causality.matching import EmbeddingMatcher, Events, KernelMatcher, Matcher
from glhg_jax.causality.table import CausalTable
from glhg_jax.config import Config
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import Dialogue, fixed_sample, targets
from glhg_jax.devices import runtime
from glhg_jax.store.run_files import read_rows
from glhg_jax.studies.experiment import run_experiment

Numbers = dict[str, list[float]]
_EXACT = {"mesh.precision": "float32"}


def training(model: str, source: str) -> Numbers:
    """The last two steps are taken twice, the second time from a checkpoint."""
    settings = {"data.source": source, "train.init_from": model, "train.steps": 4, "train.warmup_steps": 1}
    settings |= {"train.batch_size": 8, "train.checkpoint_every": 2, "train.log_every": 1, "train.eval_examples": 4}
    config, found = Config().updated(settings | STEP_SETTINGS | _EXACT | {"train.test": False}), Numbers()
    with tempfile.TemporaryDirectory() as workdir:
        for name in ("", "resumed_"):
            run_experiment(config, workdir)
            rows = read_rows(locate(workdir))
            found |= {f"{name}{key}": [row[key] for row in rows] for key in ("loss", "grad_norm")}
            shutil.rmtree(Path(workdir, "checkpoints", "4"))
    return found


def decoding(model: str, source: str) -> Numbers:
    exact, points = Supporter.load(model, _EXACT), fixed_sample(targets(load_corpus(source)["test"], 0), 4)
    dialogues = [Dialogue(point.history, point.situation) for point in points]
    beams = exact.with_decoding(method="beam").reply_many(dialogues)
    samples = exact.with_settings({"select.method": "consensus", "decode.samples": 4}).reply_many(dialogues)
    return {
        "beam_log_prob": [candidate.log_prob for reply in beams for candidate in reply.candidates],
        "sample_log_prob": [candidate.log_prob for reply in samples for candidate in reply.candidates],
        "selected": [reply.selection.index for reply in samples],
    }


def scoring(model: str, source: str) -> Numbers:
    points, found = fixed_sample(targets(load_corpus(source)["test"], 0), 4), {}
    for name, settings in {"nll": _EXACT, "nll_at_default_precision": {}}.items():
        supporter = Supporter.load(model, settings)
        found[name] = np.asarray(supporter.predictor.score(supporter.inputs(points)[1]).token_nll).sum(1).tolist()
    return found | _causal_lifts()


def _causal_lifts() -> Numbers:
    """On a random table, since parsing needs spaCy and runs on the host."""
    random, events = np.random.default_rng(0), [Event(f"e{number}") for number in range(2000)]
    vectors = random.standard_normal((len(events), 6), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cause, effect = random.integers(len(events), size=(2, 20_000), dtype=np.int32)
    table, sides = CausalTable(events, cause, effect, np.ones(len(cause), np.float32)), (slice(8), slice(8, 48))
    matchers: dict[str, Matcher] = {
        "kernel": KernelMatcher(table, vectors, 0.1, 0.1),
        "embedding": EmbeddingMatcher(table, vectors, 0.8),
    }
    history, replies = (Events(events[side], vectors[side]) for side in sides)
    return {f"{name}_lift": match(history, replies).lift.ravel().tolist() for name, match in matchers.items()}


PARTS = {"training": training, "decoding": decoding, "scoring": scoring}

if __name__ == "__main__":
    runtime.start()
    print(json.dumps(PARTS[sys.argv[1]](*sys.argv[2:])))
