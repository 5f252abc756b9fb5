"""Progress bars, on stderr."""

import sys

import jax
from tqdm import tqdm


def progress_bar(name: str, total: int, unit: str, done: int = 0) -> tqdm:
    """Shown by one process, only after a second of work, and updated less often where stderr is a file."""
    interval = 0.2 if sys.stderr.isatty() else 10.0
    silent = jax.process_index() != 0 or total <= 1
    return tqdm(
        desc=name, total=total, initial=done, unit=unit, mininterval=interval, delay=1, disable=silent, smoothing=0.1
    )
