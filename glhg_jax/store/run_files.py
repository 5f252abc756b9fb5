"""The result and side files of a run directory, for readers that do without JAX."""

import contextlib
import json
from typing import Any

from etils import epath

from glhg_jax.base.files import read_text

METRICS, TEST_METRICS, TEST_REPLIES = "metrics.jsonl", "test_metrics.json", "test_replies.jsonl"
STOCK_FILE = "stock_phrases.json"


def read_rows(directory: epath.Path) -> list[dict[str, Any]]:
    """The logged rows, without one that a crash or a full disk cut short."""
    path, rows = directory / METRICS, []
    for line in read_text(path).splitlines() if path.exists() else []:
        with contextlib.suppress(json.JSONDecodeError):
            rows.append(json.loads(line))
    return rows
