"""Our side of a row, through `fit` and `Supporter.reply_many`. Prints its milliseconds.

python ours.py ROW PRECISION ROUNDS MODEL SOURCE
"""

import os
import statistics
import sys
import tempfile
from itertools import pairwise

from harness import STEP_SETTINGS, TURNS, median_ms, own_turn
from shapes import Row

from glhg_jax import Supporter
from glhg_jax.base.files import locate
from glhg_jax.config import Config
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import Dialogue, fixed_sample, targets
from glhg_jax.devices import runtime
from glhg_jax.devices.precision import on_cpu
from glhg_jax.store.run_files import read_rows
from glhg_jax.studies.experiment import run_experiment


def time_replies(row: Row, precision: str, rounds: int, model: str, source: str) -> float:
    """Every round has new dialogues."""
    settings = {"decode.method": row.job, "decode.min_length": row.shortest, "decode.samples": row.candidates}
    supporter = Supporter.load(model, settings | {"mesh.eval_batch_size": row.dialogues, "mesh.precision": precision})
    points = fixed_sample(targets(load_corpus(source)["test"], 0), (rounds + 1) * row.dialogues)
    dialogues = [Dialogue(point.history, point.situation) for point in points]
    return median_ms(lambda number: supporter.reply_many(dialogues[number :: rounds + 1]), rounds)


def time_training(row: Row, precision: str, rounds: int, model: str, source: str) -> float:
    """The median time between logged rows, so the input pipeline counts. The last row also waits for validation."""
    every = 1 if on_cpu() else 10
    settings = {"data.source": source, "train.init_from": model, "mesh.precision": precision, **STEP_SETTINGS}
    settings |= {"train.batch_size": row.dialogues, "train.steps": every * (rounds + 3), "train.log_every": every}
    settings |= {"train.eval_examples": 1, "train.validate_every": 10**6, "train.test": False}

    def train() -> float:
        with tempfile.TemporaryDirectory() as workdir:
            run_experiment(Config().updated(settings), workdir)
            times = [logged["time"] for logged in read_rows(locate(workdir))[:-1]]
        return 1e3 * statistics.median(b - a for a, b in pairwise(times)) / every

    if TURNS in os.environ:
        train()  # Compiles while the others do.
    with own_turn():
        return train()


def main(name: str, precision: str, rounds: str, model: str, source: str) -> None:
    runtime.start()
    row = Row.named(name)
    print((time_training if row.job == "train" else time_replies)(row, precision, int(rounds), model, source))


if __name__ == "__main__":
    main(*sys.argv[1:])
