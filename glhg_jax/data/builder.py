"""The corpus as a tensorflow-datasets data set. It is prepared and read without TensorFlow."""

import contextlib
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets.public_api as tfds
from filelock import FileLock

from glhg_jax.data.dialogue import Corpus, Dialogue, Turn


class SupportDialogues(tfds.core.GeneratorBasedBuilder):
    """Emotional support dialogues, one per example. `read` is called only if `data_dir` is not prepared yet."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar = {"1.0.0": "Dialogues with their situation, problem type and turns."}

    def __init__(self, read: Callable[[], Corpus], data_dir: Path) -> None:
        self._read = read
        # Not Parquet: the library's writer for it silently skips examples after the first hundred.
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        turn = {"text": np.str_, "seeker": np.bool_, "strategy": np.str_, "intention": np.str_, "extras": np.str_}
        features = {"id": np.int64, "situation": np.str_, "problem_type": np.str_, "extras": np.str_}
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features | {"turns": tfds.features.Sequence(turn)})
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {split: self._generate_examples(dialogues) for split, dialogues in self._read().items()}

    def _generate_examples(self, dialogues: list[Dialogue]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, dialogue in enumerate(dialogues):
            yield index, _stored(dialogue, "split") | {"id": index, "turns": list(map(_stored, dialogue.turns))}


def _stored(record: Dialogue | Turn, *left_out: str) -> dict[str, Any]:
    """Every field, so that the library refuses one that `_info` lacks, and none is dropped."""
    fields = {name: value for name, value in vars(record).items() if name not in left_out}
    return fields | {"extras": json.dumps(record.extras)}


def _restored(stored: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value.decode() if isinstance(value, bytes) else bool(value) for name, value in stored.items()}
    return fields | {"extras": json.loads(stored["extras"])}


def _dialogue(example: dict[str, Any]) -> Dialogue:
    columns = example["turns"]
    turns = (Turn(**_restored(dict(zip(columns, row, strict=True)))) for row in zip(*columns.values(), strict=True))
    return Dialogue(tuple(turns), **_restored({name: example[name] for name in example.keys() - {"id", "turns"}}))


def prepared_corpus(read: Callable[[], Corpus], data_dir: Path) -> Corpus:
    """Every split, in its source's order: the library shuffles what it stores."""
    tfds.disable_progress_bar()
    # The library prints its progress to stdout, which is for results.
    with FileLock(f"{data_dir}.lock"), contextlib.redirect_stdout(io.StringIO()):
        builder = SupportDialogues(read, data_dir)
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        examples = {split: data.__getitems__(range(len(data))) for split, data in builder.as_data_source().items()}
    return {
        str(split): [_dialogue(example) for example in sorted(stored, key=lambda example: example["id"])]
        for split, stored in examples.items()
    }
