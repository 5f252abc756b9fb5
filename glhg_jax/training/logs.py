"""metrics.jsonl and its TensorBoard events."""

import io
import time
from pathlib import Path
from typing import Any

from etils import epath
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from glhg_jax.base.files import is_remote, json_lines, write_bytes
from glhg_jax.store.run_files import METRICS, read_rows

Row = dict[str, Any]
_UPLOAD_SECONDS = 30


def _records(events: list[Event]) -> bytes:
    buffer = io.BytesIO()
    writer = RecordWriter(buffer)
    for event in events:
        writer.write(event.SerializeToString())
    return buffer.getvalue()


def _event(row: Row) -> Event:
    values = [Summary.Value(tag=name, simple_value=row[name]) for name in row if name not in ("step", "time")]
    return Event(step=row["step"], wall_time=row.get("time"), summary=Summary(value=values))


class MetricsLog:
    """Starts from the rows up to `step`. Local files grow by appending; a bucket's are uploaded whole, periodically."""

    def __init__(self, directory: epath.Path, step: int) -> None:
        self._paths = (directory / METRICS, directory / "tensorboard" / "events.out.tfevents.0.glhg")
        self._remote = is_remote(directory)
        rows = [row for row in read_rows(directory) if row["step"] <= step]
        events = [Event(file_version="brain.Event:2"), *map(_event, rows)]
        self._contents = (bytearray(json_lines(rows)), bytearray(_records(events)))
        self._rewrite()

    def _rewrite(self) -> None:
        for path, content in zip(self._paths, self._contents, strict=True):
            write_bytes(path, bytes(content))
        self._written = time.monotonic()

    def add(self, row: Row) -> None:
        row = row | {"time": round(time.time(), 4)}
        additions = (json_lines([row]), _records([_event(row)]))
        for path, content, addition in zip(self._paths, self._contents, additions, strict=True):
            content.extend(addition)
            if not self._remote:
                with Path(path).open("ab") as file:
                    file.write(addition)
        if time.monotonic() - self._written > _UPLOAD_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._remote:
            self._rewrite()
