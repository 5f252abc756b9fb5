"""From knowledge files and dialogues to a re-ranker."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, locate
from glhg_jax.causality.events import Event
from glhg_jax.causality.knowledge import read_pairs
from glhg_jax.causality.language import Language, load_language
from glhg_jax.causality.matching import chance_cosine
from glhg_jax.causality.mining import mine_pairs
from glhg_jax.causality.published import published_files
from glhg_jax.causality.store import Reranker
from glhg_jax.causality.table import CausalTable
from glhg_jax.causality.training import TrainingConfig, train_encoder
from glhg_jax.data.corpus import load_corpus

log = logging.getLogger(__name__)


def _event_pairs(phrases: Counter[tuple[str, str]], language: Language) -> Counter[tuple[Event, Event]]:
    events = language.phrase_events(phrase for pair in phrases for phrase in pair)
    pairs: Counter[tuple[Event, Event]] = Counter()
    for (cause, effect), count in phrases.items():
        if cause in events and effect in events:
            pairs[events[cause], events[effect]] += count
    return pairs


def build(
    paths: Sequence[PathLike], dialogues: str, spacy_model: str, config: TrainingConfig, *, with_table: bool = True
) -> Reranker:
    """`dialogues` is a corpus to mine, or "". Only its training split is used, so that no test data leaks in."""
    paths = paths if paths or dialogues else published_files()
    phrases: Counter[tuple[str, str]] = Counter()
    for path in paths:
        phrases.update(found := read_pairs(path))
        log.info("%s: %d pairs of phrases", path, len(found))
    turns = [turn.text for dialogue in load_corpus(dialogues)["train"] for turn in dialogue.turns] if dialogues else []
    language = load_language(spacy_model)
    mined = mine_pairs(turns, language)
    table = CausalTable.from_counts(_event_pairs(phrases, language) + mined)
    require(len(table), "no usable pair: each needs two different events that are not trivial")
    log.info("%d pairs over %d events", len(table), len(table.events))
    encoder = train_encoder(table, language, config)
    vectors = encoder.encode(table.events, language)
    summary = {
        "files": [locate(path).name for path in paths],
        "phrase_pairs": len(phrases),
        "mined_pairs": len(mined),
        "pairs": len(table),
        "events": len(table.events),
        "training": asdict(config),
        "chance_cosine": chance_cosine(table, vectors, config.temperature),
    }
    if not with_table:
        return Reranker(CausalTable.from_counts({}), encoder, vectors[:0], summary)
    return Reranker(table, encoder, vectors, summary)
