"""Our side of a row of supporter.py. Prints its milliseconds.

python supporter_ours.py ROW CORPUS BACKBONE
"""

import sys
import tempfile

from harness import median_ms
from shapes import LONGEST, MESSAGES, SAMPLES

from glhg_jax import Supporter
from glhg_jax.base.files import locate
from glhg_jax.config_flags import read_config
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.devices import runtime
from glhg_jax.store.run_files import read_rows
from glhg_jax.studies.experiment import run_experiment


def chat_turn(corpus: str, _: str) -> float:
    """With the graph. Like the peer, it has no guard and asks no intention model."""
    settings = {"decode.min_length": LONGEST, "decode.max_length": LONGEST, "decode.samples": SAMPLES}
    supporter = Supporter.load("ready-made", settings | {"intentions.missing": "skip"}).for_one_person()
    turns = load_corpus(corpus)["validation"][0].turns
    return median_ms(lambda number: supporter.reply(Dialogue(turns[: MESSAGES[number]])), len(MESSAGES) - 1)


def adapter_epoch(corpus: str, backbone: str) -> float:
    """The second of three epochs, since the first compiles and the last validates."""
    settings = {"data.source": corpus, "model.backbone": backbone, "model.predict_strategy": False}
    settings |= {"train.epochs": 3, "train.log_every": 1, "train.skip_personal": False, "train.test": False}
    settings |= {"train.eval_examples": 1, "train.validate_every": 10**6}
    with tempfile.TemporaryDirectory() as workdir:
        run_experiment(read_config("supporter").updated(settings), workdir)
        times = [row["time"] for row in read_rows(locate(workdir))]
    steps = len(times) // 3
    return 1e3 * (times[2 * steps - 1] - times[steps - 1])


if __name__ == "__main__":
    runtime.start()
    print({"chat_turn": chat_turn, "adapter_epoch": adapter_epoch}[sys.argv[1]](*sys.argv[2:]))
