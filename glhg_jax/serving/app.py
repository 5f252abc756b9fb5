"""The web application. It keeps nothing between requests: every request carries its whole conversation."""

import asyncio
import html
import logging
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException

from glhg_jax import care
from glhg_jax.addresses import is_loopback
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.errors import UserError
from glhg_jax.serving.batcher import Batcher, OverloadedError
from glhg_jax.serving.protocol import MODEL, as_events, completion, parse_request
from glhg_jax.supporter import Reply, Supporter

log = logging.getLogger(__name__)
MAX_BODY = 256 * 1024
BATCH_SIZE = 16
_PAGE = Path(__file__).parent / "page"
_HEADERS = {
    # The page may load and contact nothing but this server.
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def _error(status: int, message: str) -> JSONResponse:
    kind = "invalid_request_error" if status < 429 else "server_error"
    headers = {"Retry-After": "1"} if status == 429 else None
    return JSONResponse({"error": {"message": message, "type": kind}}, status, headers)


def _refusal(request: Request, api_key: str) -> JSONResponse | None:
    if not api_key:
        # Another site can point its own name at this machine, and so reach a server that trusts loopback.
        return None if is_loopback(request.url.hostname or "") else _error(403, "use this server's loopback address")
    offered = request.headers.get("authorization", "").encode()
    if request.url.path.startswith("/v1/") and not secrets.compare_digest(offered, f"Bearer {api_key}".encode()):
        return _error(401, "the API key is missing or wrong")
    return None


async def _body(request: Request) -> bytes:
    content = bytearray()
    async for part in request.stream():
        content.extend(part)
        if len(content) > MAX_BODY:
            raise HTTPException(413, f"the request is over the limit of {MAX_BODY // 1024} KiB")
    return bytes(content)


def _add_page(app: FastAPI) -> None:
    page = (_PAGE / "index.html").read_text(encoding="utf-8").replace("{notice}", html.escape(care.NOTICE))
    app.get("/")(lambda: HTMLResponse(page))

    def add(file: Path, media_type: str) -> None:
        content = file.read_bytes()
        app.get(f"/{file.name}")(lambda: Response(content, media_type=media_type))

    for pattern, media_type in (("*.js", "text/javascript"), ("*.css", "text/css")):
        for file in _PAGE.glob(pattern):
            add(file, media_type)


def _add_guards(app: FastAPI, api_key: str) -> None:
    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            response = _refusal(request, api_key) or await proceed(request)
        except UserError as error:
            response = _error(400, str(error))
        except OverloadedError:
            response = _error(429, "the server is busy; try again shortly")
        except Exception as error:
            log.error("A request failed with %s", type(error).__name__)  # Its message might quote the conversation.
            response = _error(500, "the server failed to answer")
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(HTTPException)
    async def as_openai_error(_: Request, error: HTTPException) -> Response:
        return _error(error.status_code, error.detail)


def make_app(
    supporter: Supporter, api_key: str = "", crisis_message: str = care.CRISIS_MESSAGE, queue_size: int = 64
) -> FastAPI:
    def answer(decoding: tuple[tuple[str, Any], ...], dialogues: list[Dialogue]) -> list[Reply]:
        return supporter.with_decoding(**dict(decoding)).reply_many(dialogues, explain=True)

    # The generated API pages are off because they load scripts from other sites.
    app, batcher = FastAPI(openapi_url=None), Batcher(answer, BATCH_SIZE, queue_size)
    _add_guards(app, api_key)
    _add_page(app)
    app.get("/health")(lambda: {"status": "ready"})
    app.get("/v1/models")(
        lambda: {"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": "glhg_jax"}]}
    )

    @app.post("/v1/chat/completions")
    async def chat(http: Request) -> Response:
        request, reply = parse_request(await _body(http), supporter.config), None
        if not care.needs_crisis_help(request.dialogue):
            reply = await asyncio.wrap_future(batcher.submit(request.decoding, request.dialogue))
        longest = dict(request.decoding).get("max_length", supporter.config.decode.max_length)
        whole = completion(reply.text if reply else crisis_message, reply, longest)
        return (
            StreamingResponse(as_events(whole), media_type="text/event-stream")
            if request.stream
            else JSONResponse(whole)
        )

    return app
