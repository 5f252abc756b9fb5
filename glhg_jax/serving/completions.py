"""From a request's body to its completion: first the guard, then every other check, and then the model."""

import asyncio
import logging
from typing import Any

from starlette.exceptions import HTTPException

from glhg_jax.data.dialogue import Dialogue
from glhg_jax.guard.guard import Guard, Verdict
from glhg_jax.reply import Reply
from glhg_jax.serving.batcher import Batcher
from glhg_jax.serving.requests import Body, ChatRequest, parse_request, what_was_said
from glhg_jax.serving.responses import completion
from glhg_jax.supporter import Supporter

log = logging.getLogger(__name__)
MAX_BODY = 256 * 1024
BATCH_SIZE = 16


def too_large() -> HTTPException:
    return HTTPException(413, f"the request is over the limit of {MAX_BODY // 1024} KiB")


class Completions:
    def __init__(self, supporter: Supporter, guard: Guard, queue_size: int) -> None:
        self._supporter, self._guard = supporter, guard
        self._batcher = Batcher(self._answer, BATCH_SIZE, queue_size)

    def _answer(self, decoding: tuple[tuple[str, Any], ...], items: list[tuple[ChatRequest, Verdict]]) -> list[Reply]:
        requests, verdicts = zip(*items, strict=True)
        dialogues, seeds = [request.dialogue for request in requests], [request.seed for request in requests]
        return self._supporter.with_decoding(**dict(decoding)).answer(dialogues, verdicts, seeds, explain=True)

    async def _assess(self, said: Dialogue) -> Verdict:
        return self._guard.at_once(said) or await asyncio.to_thread(self._guard.assess, said)

    async def __call__(self, body: Body, size: int) -> dict[str, Any]:
        """`size` is the body's, in bytes."""
        verdict, decode = await self._assess(what_was_said(body)), self._supporter.config.decode
        if verdict.stops:
            return completion(Reply.fixed(verdict))
        try:
            if size > MAX_BODY:
                raise too_large()
            request = parse_request(body, decode)
            reply = await asyncio.wrap_future(self._batcher.submit(request.decoding, (request, verdict)))
        except Exception as error:
            if verdict.danger is None:
                raise
            log.warning("A request got the pointer in place of %s", type(error).__name__)
            return completion(Reply.fixed(verdict))
        return completion(reply, request.stops, dict(request.decoding).get("max_length", decode.max_length))
