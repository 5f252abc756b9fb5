"""From events to the RFTM's inputs, and on to vectors."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.causality.blocks import blocks
from glhg_jax.causality.events import Event
from glhg_jax.causality.language import Language
from glhg_jax.causality.rftm import OBJECT, PREDICATE, RFTM, WORDS_PER_SLOT, EventInputs, RFTMConfig

Params = dict[str, Array]
_BLOCK = 128


def _slots(event: Event) -> list[list[str]]:
    """Each slot's last words, left-padded. The "be" of "be tired" is dropped: it would make all states look alike."""
    phrases = (event.predicate.removeprefix("be "), event.subject, event.object, event.modifier)
    return [([""] * WORDS_PER_SLOT + phrase.split())[-WORDS_PER_SLOT:] for phrase in phrases]


def vocabulary_of(events: Iterable[Event]) -> list[str]:
    """Starts with "", the padding."""
    return sorted({"", *(word for event in events for slot in _slots(event) for word in slot)})


class EventWords(NamedTuple):
    """A list of events, with each distinct word's vector held once."""

    slots: Int[Array, "events slots words"]
    negated: Bool[Array, " events"]
    trained_ids: Int[Array, " distinct"]
    vectors: Float[Array, "distinct pretrained"]

    def inputs(self, rows: Int[Array, " batch"]) -> EventInputs:
        slots = self.slots[rows]
        has_object = slots[:, OBJECT].any(axis=-1)
        return EventInputs(self.trained_ids[slots], self.vectors[slots].sum(axis=-2), has_object, self.negated[rows])


def look_up(events: Sequence[Event], trained: dict[str, int], language: Language) -> EventWords:
    words = vocabulary_of(events)
    ids = {word: index for index, word in enumerate(words)}
    slots = np.array([[[ids[word] for word in slot] for slot in _slots(event)] for event in events], np.int32)
    negated = np.array([event.negated for event in events])
    trained_ids = np.array([trained.get(word, 0) for word in words], np.int32)
    return EventWords(slots, negated, trained_ids, language.standardise(language.vectors(words)))  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnums=0)
def _encode(config: RFTMConfig, params: Params, inputs: EventInputs) -> Float[Array, "events width"]:
    # All predicates that nothing is known about would share one vector, and so match each other.
    known = inputs.words[:, PREDICATE].any(axis=-1) | inputs.pretrained[:, PREDICATE].any(axis=-1)
    return RFTM(config).apply({"params": params}, inputs) * known[:, None]  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class EventEncoder:
    """A trained RFTM. `fingerprint` names the pretrained word vectors that it builds on."""

    config: RFTMConfig
    params: Params
    vocabulary: list[str]
    fingerprint: str

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary)}

    def encode(self, events: Sequence[Event], language: Language) -> Float[np.ndarray, "events width"]:
        """Unit vectors, or zeros for an event whose predicate is unknown."""
        if not events:
            return np.zeros((0, self.config.width), np.float32)
        words = look_up(events, self._ids, language)
        batches = map(words.inputs, blocks(np.arange(len(events)), _BLOCK))  # type: ignore[arg-type]
        return np.concatenate([_encode(self.config, self.params, batch) for batch in batches])[: len(events)]
