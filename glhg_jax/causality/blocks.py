"""Fixed shapes for compiled functions: one program serves any number of rows."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Shaped


def blocks(rows: Shaped[np.ndarray, "rows ..."], size: int) -> Iterator[Shaped[np.ndarray, "size ..."]]:
    """`size` rows at a time, the last block padded with zeros."""
    for start in range(0, len(rows), size):
        block = np.zeros((size, *rows.shape[1:]), rows.dtype)
        block[: len(rows) - start] = rows[start : start + size]
        yield block
