"""The web application. It keeps nothing between requests: every request carries its whole conversation."""

import asyncio
import html
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from glhg_jax import care
from glhg_jax.base.addresses import is_loopback
from glhg_jax.base.errors import UserError
from glhg_jax.serving.batcher import OverloadedError
from glhg_jax.serving.completions import Completions, too_large
from glhg_jax.serving.requests import parse_body
from glhg_jax.serving.responses import MODEL, as_events
from glhg_jax.supporter import Supporter

log = logging.getLogger(__name__)
# A body over the limit is still read for signs of danger, up to this size. One photograph makes a large body.
_MOST_READ = 16 * 1024 * 1024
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


async def _body(request: Request, pointer: str) -> bytes:
    content = bytearray()
    async for part in request.stream():
        content.extend(part)
        if len(content) > _MOST_READ:
            raise HTTPException(413, f"{too_large().detail}, and was not read. {pointer}")
    return bytes(content)


async def _unless_client_leaves(request: Request, work: Coroutine[Any, Any, dict[str, Any]]) -> dict[str, Any]:
    """Once a request's body is read, all that can still arrive is the news that its client has gone."""
    answer, gone = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((answer, gone), return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        gone.cancel()


def _add_page(app: FastAPI) -> None:
    page = (_PAGE / "index.html").read_text(encoding="utf-8").replace("{notice}", html.escape(care.NOTICE))
    app.get("/")(lambda: HTMLResponse(page))

    def add(file: Path, media_type: str) -> None:
        content = file.read_bytes()
        app.get(f"/{file.name}")(lambda: Response(content, media_type=media_type))

    for pattern, media_type in (("*.js", "text/javascript"), ("*.css", "text/css")):
        for file in _PAGE.glob(pattern):
            add(file, media_type)


def _add_checks(app: FastAPI, api_key: str) -> None:
    @app.middleware("http")
    async def check(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            response = _refusal(request, api_key) or await proceed(request)
        except UserError as error:
            response = _error(400, str(error))
        except OverloadedError:
            response = _error(429, "the server is busy; try again shortly")
        except ClientDisconnect:
            response = Response(status_code=499)
        except Exception as error:
            log.error("A request failed with %s", type(error).__name__)  # Its message might quote the conversation.
            response = _error(500, "the server failed to answer")
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(HTTPException)
    async def as_openai_error(_: Request, error: HTTPException) -> Response:
        return _error(error.status_code, error.detail)


def make_app(supporter: Supporter, api_key: str = "", queue_size: int = 64) -> FastAPI:
    if (guard := supporter.guard) is None:
        raise UserError("the server needs a supporter with a guard, as Supporter.load_for_chat gives")
    # The generated API pages are off because they load scripts from other sites.
    app, complete = FastAPI(openapi_url=None), Completions(supporter, guard, queue_size)
    _add_checks(app, api_key)
    _add_page(app)
    app.get("/health")(lambda: {"status": "ready"})
    app.get("/v1/models")(lambda: {"object": "list", "data": [MODEL]})

    @app.get("/v1/models/{name:path}")
    def model(name: str) -> Response:
        return JSONResponse(MODEL) if name == MODEL["id"] else _error(404, f'the only model is "{MODEL["id"]}"')

    @app.post("/v1/chat/completions")
    async def chat(http: Request) -> Response:
        content = await _body(http, guard.script.pointer("suicide"))
        body = parse_body(content)
        whole = await _unless_client_leaves(http, complete(body, len(content)))
        if body.get("stream") is not True:
            return JSONResponse(whole)
        options = body.get("stream_options")
        with_usage = isinstance(options, dict) and options.get("include_usage") is True
        return StreamingResponse(as_events(whole, with_usage), media_type="text/event-stream")

    return app
