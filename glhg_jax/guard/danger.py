"""What the guard finds."""

from dataclasses import dataclass

from glhg_jax.care import WORDS

KINDS = tuple(WORDS)


@dataclass(frozen=True)
class Danger:
    """A sign of one of the `KINDS`. It is either clear or doubtful."""

    kind: str
    clear: bool


# What the detector tells apart, in the order of its outputs.
CLASSES = (None, *(Danger(kind, clear) for clear in (False, True) for kind in KINDS))
