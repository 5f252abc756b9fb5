"""Divides one file's dialogues into the training, validation and test splits."""

import hashlib
import random

from glhg_jax.data.dialogue import Corpus, Dialogue

_HELD_OUT = 0.15
_ESCONV_DIALOGUES = 1300


def fingerprint(dialogue: Dialogue) -> str:
    """The same for two dialogues whose turns differ only in case, spacing and punctuation."""
    letters = "".join(filter(str.isalnum, "".join(turn.text for turn in dialogue.turns).casefold()))
    return hashlib.blake2b(letters.encode(), digest_size=8).hexdigest()


def is_esconv(dialogues: list[Dialogue]) -> bool:
    return len(dialogues) == _ESCONV_DIALOGUES and all("survey_score" in dialogue.extras for dialogue in dialogues)


def shuffled_split(dialogues: list[Dialogue]) -> Corpus:
    """ESConv's own: a shuffle with seed 13, then 15% for validation and 15% for testing."""
    shuffled = list(dialogues)
    random.Random(13).shuffle(shuffled)
    held_out = max(1, int(_HELD_OUT * len(shuffled)))
    return {
        "train": shuffled[2 * held_out :],
        "validation": shuffled[:held_out],
        "test": shuffled[held_out : 2 * held_out],
    }


def hashed_split(dialogues: list[Dialogue]) -> Corpus:
    """By each dialogue's fingerprint, so that copies stay together and a new dialogue moves no other.

    It needs three different dialogues. The lowest, the middle and the highest keep every split from being empty.
    """
    places = [int(fingerprint(dialogue), 16) / 2**64 for dialogue in dialogues]
    order = sorted(set(places))
    fixed = {order[0]: "validation", order[len(order) // 2]: "train", order[-1]: "test"}
    corpus: Corpus = {"train": [], "validation": [], "test": []}
    for dialogue, place in zip(dialogues, places, strict=True):
        usual = "validation" if place < _HELD_OUT else "test" if place > 1 - _HELD_OUT else "train"
        corpus[fixed.get(place, usual)].append(dialogue)
    return corpus
