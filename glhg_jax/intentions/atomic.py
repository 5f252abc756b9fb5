"""Training an intention model on ATOMIC's xIntent tuples, and scoring one against people's answers."""

import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, read_records, read_text, text_field
from glhg_jax.base.hub import Repository
from glhg_jax.base.tables import match_header, parse_table
from glhg_jax.config import Config
from glhg_jax.data.dialogue import Corpus
from glhg_jax.intentions.comet import PLAIN, Comet, as_dialogue
from glhg_jax.intentions.prompts import is_answer
from glhg_jax.metrics.text import rouge_l, words
from glhg_jax.pretrained.families import read_architecture
from glhg_jax.store.saved import read_manifest

RECIPE = Config().updated(
    PLAIN
    | {
        "model.backbone": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "model.chat_template": False,
        "model.adapter_rank": 8,
        "model.reply_weight": 1.0,
        "data.history_length": 28,
        "data.reply_length": 12,
        "train.epochs": 1,
        "train.batch_size": 64,
        "train.learning_rate": 1e-3,
        "train.warmup_steps": 30,
        "train.checkpoint_every": 100,
    }
)
_WHOLE = {"model.adapter_rank": 0, "model.chat_template": True, "train.learning_rate": 1e-4}
_ONE_HELD_OUT_IN = 50
_COLUMNS = {name: (name,) for name in ("head", "relation", "tail")}


def _relation(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).lower()))


def read_tuples(path: PathLike) -> list[tuple[str, str]]:
    """The (event, intention) pairs of a table of head, relation and tail, or of the columns that a header so names.

    Other relations and "none" are left out.
    """
    table, names, found = parse_table(read_text(path), str(path)), list(_COLUMNS), []
    for line, cells in table.cells.items():
        # Files that were joined may each have a header. The first test is only there for speed.
        if "relation" in map(str.lower, cells) and (header := match_header(cells, _COLUMNS)):
            names = header
            continue
        where, row = table.row(line, names)
        if _relation(row["relation"]) == "xintent":
            require(len(cells) <= len(names), f"{where}: more columns than {', '.join(names)}")
            require(row["head"], f"{where}: the head is empty")
            continues = row["head"].endswith('"') and row["head"].count('"') % 2  # Too long or odd to be rejoined.
            require(not continues, f"{where}: a quoted head runs over two lines; put it on one")
            found += [(row["head"], row["tail"])] if is_answer(row["tail"]) else []
    require(found, f"{path} has no rows of head, xIntent and tail")
    return found


def is_held_out(event: str) -> bool:
    return zlib.crc32(event.lower().encode()) % _ONE_HELD_OUT_IN == 0


def recipe(overrides: Mapping[str, Any]) -> Config:
    """An encoder-decoder is trained whole, and so at a lower rate than the adapter of a decoder-only model."""
    config = RECIPE.updated(overrides)
    return config if is_decoder_only(config) else RECIPE.updated(_WHOLE | dict(overrides))


def is_decoder_only(config: Config) -> bool:
    if config.train.init_from:
        return read_manifest(config.train.init_from, {}).architecture.decoder_only
    return config.model.backbone != "scratch" and read_architecture(Repository(config.model.backbone)).decoder_only


def as_corpus(tuples: Sequence[tuple[str, str]], decoder_only: bool) -> Corpus:
    """All of an event's tuples fall on one side of the split. A decoder-only model reads them after one prompt."""
    events = list(dict.fromkeys(event for event, _ in tuples))
    require(len(events) > 1, "training needs tuples of at least two events")
    held_out = set(filter(is_held_out, events[1:])) or {events[-1]}
    corpus: Corpus = {"train": [], "validation": []}
    for event, tail in sorted(tuples, key=itemgetter(0)) if decoder_only else tuples:
        corpus["validation" if event in held_out else "train"].append(
            as_dialogue(event, tail.strip(" ."), decoder_only)
        )
    return corpus


def read_references(path: PathLike) -> list[tuple[str, list[str]]]:
    """Records of a "head" and its "tails". Other relations, and events with no tail but "none", are left out."""
    references = []
    for where, record in read_records(path):
        if _relation(text_field(record, where, "relation", required=False)) not in ("", "xintent"):
            continue
        tails = record.get("tails")
        if not isinstance(tails, list) or not all(isinstance(tail, str) for tail in tails):
            raise UserError(f'{where}: "tails" must be a list of texts')
        references.append((text_field(record, where, "head"), list(filter(is_answer, tails))))
    require(any(tails for _, tails in references), f'{path} has no tail but "none"')
    return [(head, tails) for head, tails in references if tails]


def intention_metrics(answers: Sequence[str], tails: Sequence[Sequence[str]]) -> dict[str, float]:
    """ROUGE-L against the best-matching tail, and the share of answers that differ, both x100."""
    best = [
        max(rouge_l(words(answer), words(tail)) for tail in options)
        for answer, options in zip(answers, tails, strict=True)
    ]
    return {"rouge_l": 100 * fmean(best), "distinct": 100 * len(set(answers)) / len(answers), "events": len(answers)}


def evaluate(model: str, path: PathLike) -> dict[str, float]:
    references = read_references(path)
    return intention_metrics(
        Comet.load(model).infer([head for head, _ in references]), [tails for _, tails in references]
    )
