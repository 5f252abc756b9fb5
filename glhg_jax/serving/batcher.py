"""Gathers concurrent requests into batches for one worker thread."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple


class OverloadedError(Exception):
    pass


class _Request(NamedTuple):
    group: Hashable
    item: Any
    result: Future[Any]


class Batcher:
    """Dynamic batching: requests that queue during one batch form the next, so none waits for a batch to fill.

    `work(group, items)` returns one result per item. Only items of one group share a batch. A request whose
    future is cancelled while it waits costs nothing.
    """

    def __init__(self, work: Callable[[Any, list[Any]], Sequence[Any]], batch_size: int, queue_size: int) -> None:
        self._work, self._batch_size, self._queue_size = work, batch_size, queue_size
        self._waiting: list[_Request] = []
        self._changed = threading.Condition()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, group: Hashable, item: Any) -> Future[Any]:
        request = _Request(group, item, Future())
        with self._changed:
            self._drop_cancelled()
            if len(self._waiting) >= self._queue_size:
                raise OverloadedError
            self._waiting.append(request)
            self._changed.notify()
        return request.result

    def _drop_cancelled(self) -> list[_Request]:
        self._waiting = [request for request in self._waiting if not request.result.cancelled()]
        return self._waiting

    def _next_batch(self) -> list[_Request]:
        with self._changed:
            self._changed.wait_for(self._drop_cancelled)
            oldest = self._waiting[0]
            batch = [request for request in self._waiting if request.group == oldest.group][: self._batch_size]
            taken = {request.result for request in batch}
            self._waiting = [request for request in self._waiting if request.result not in taken]
        return [request for request in batch if request.result.set_running_or_notify_cancel()]

    def _answer(self, batch: list[_Request]) -> None:
        try:
            results = self._work(batch[0].group, [request.item for request in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0].result.set_exception(error)
            else:  # One user's input must not fail another's request.
                for request in batch:
                    self._answer([request])
            return
        for request, result in zip(batch, results, strict=True):
            request.result.set_result(result)

    def _serve(self) -> None:
        while True:
            if batch := self._next_batch():
                self._answer(batch)
            del batch  # Nothing of a conversation is held while the server idles.
