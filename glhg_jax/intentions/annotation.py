"""The intention table of a whole corpus."""

from collections import Counter
from pathlib import Path

from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike
from glhg_jax.config import DataConfig
from glhg_jax.data.corpus import all_dialogues, local_files
from glhg_jax.data.dialogue import contexts
from glhg_jax.data.layouts import Naming
from glhg_jax.devices.processes import on_leader
from glhg_jax.intentions.comet import Comet
from glhg_jax.store.intention_table import write_table


def annotate(model: str, data: DataConfig, output: PathLike, *, rewrite: bool) -> dict[str, object]:
    """Covers the seeker's last utterance before every supporter turn, and at the end of every dialogue."""
    check_destinations({"--output": output}, local_files(data.source))
    points = [point for dialogue in all_dialogues(data.source, Naming.of(data)) for point in contexts(dialogue, 0)]
    turns = [point.utterance for point in points if not (point.target and point.target.seeker)]
    utterances = [turn.text for turn in turns if turn and turn.text]
    require(utterances, f"{data.source} has no seeker turn")
    table = Comet.load(model, rewrite).annotate(utterances, cache=True)
    origin = f"inferred by the model {Path(model).name}" + (', with "I" rewritten as "PersonX"' if rewrite else "")
    on_leader(lambda: write_table(output, table, origin))
    counts = Counter(table.values())
    return {
        "utterances": len(table),
        "distinct": 100 * len(counts) / len(table),
        "most_frequent": 100 * counts.most_common(1)[0][1] / len(table),
        "empty": counts[""],
    }
