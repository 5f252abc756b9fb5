"""What a corpus knows of an example, beside a system's output for it."""

from collections.abc import Iterable, Sequence
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.hub import MissingFileError
from glhg_jax.config import DataConfig
from glhg_jax.data.corpus import corpus_for
from glhg_jax.data.dialogue import SPLITS, Context, Corpus, Dialogue, Turn, history_fields, targets
from glhg_jax.metrics.generations import Records, place_of

Row = dict[str, Any]
_TURNS_SHOWN = 6  # Enough for a rater or a re-ranker.


def newest_turns(point: Context, count: int) -> tuple[Turn, ...]:
    """Not cut from `point.history`, which copies every turn so far."""
    return point.dialogue.turns[max(0, point.end - count) : point.end]


def known_of(dialogues: Sequence[Dialogue], points: Iterable[Context]) -> list[Row]:
    """Each point's place among the `dialogues` of its split, its reference and its labels."""
    numbers = {id(dialogue): number for number, dialogue in enumerate(dialogues)}
    return [
        {"sample_id": numbers[id(point.dialogue)], "turn": point.end, "reference": target.text}
        | {"situation": point.dialogue.situation, "true_problem_type": point.dialogue.problem_type}
        | ({"true_strategy": target.strategy} if target.strategy else {})
        for point in points
        if (target := point.target)
    ]


def example_rows(dialogues: Sequence[Dialogue], points: Sequence[Context]) -> list[Row]:
    histories = (history_fields(newest_turns(point, _TURNS_SHOWN)) for point in points)
    return [known | history for known, history in zip(known_of(dialogues, points), histories, strict=True)]


class References:
    """Gives outputs that name a dialogue and a turn their references. A corpus is read only if one needs it."""

    def __init__(self, data: DataConfig, split: str = "test") -> None:
        self.data, self.split = data, split
        self._corpora: dict[tuple[DataConfig, str], Corpus] = {}

    def corpus(self, needed_by: str, data: DataConfig, digest: str = "") -> Corpus:
        if (data, digest) not in self._corpora:
            try:
                self._corpora[data, digest] = corpus_for(data, digest)
            except MissingFileError as error:
                hint = "name a copy of its corpus with --config.data.source"
                raise UserError(f"{needed_by} holds no references; {hint}: {error}") from error
        return self._corpora[data, digest]

    def joined(self, records: Records, name: str) -> Records:
        """With the split that the records name, if they do."""
        splits = {str(record.get("split") or self.split) for _, record in records}
        require(len(splits) == 1 and splits <= set(SPLITS), f'{name}: "split" must be one of {", ".join(SPLITS)}')
        split = splits.pop()
        return joined(records, self.corpus(name, self.data)[split], f"the {split} split of {self.data.source}")


def joined(records: Records, dialogues: list[Dialogue], source: str) -> Records:
    """In the order of the dialogues, whatever that of the records."""
    rows = example_rows(dialogues, targets(dialogues, 0))
    indices = {(str(row["sample_id"]), row["turn"]): index for index, row in enumerate(rows)}
    found = []
    for where, record in records:
        if (index := indices.get(place_of(record, where))) is None:
            raise UserError(f'{where}: its "sample_id" and "turn" name no supporter turn of {source}')
        found.append((index, where, record | rows[index]))
    return [(where, record) for _, where, record in sorted(found, key=lambda item: item[0])]
