"""A loopback server with the real page and scripted answers, under a path prefix as behind a proxy."""

import contextlib
import html
import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import glhg_jax
from glhg_jax import care

PAGE = Path(glhg_jax.__file__).parent / "serving" / "page"
POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'"
_PREFIX = "/behind/a/proxy/"
_MEDIA_TYPES = {".html": "text/html; charset=utf-8", ".js": "text/javascript", ".css": "text/css"}


@dataclass(frozen=True)
class Answer:
    """With `held`, nothing is sent until the server's `release` is set."""

    body: str
    status: int = 200
    media_type: str = "application/json"
    held: bool = False


@dataclass(frozen=True)
class Received:
    messages: list[dict[str, str]]
    authorization: str | None
    size: int


def _completion(content, held=False, **glhg):
    glhg = {"notice": care.NOTICE, "crisis": False, "danger": None, "pointer": ""} | glhg
    choice = {"message": {"role": "assistant", "content": content}}
    return Answer(json.dumps({"choices": [choice], "glhg": glhg}), held=held)


def candidate(text, score=-1.25, link=None):
    return {"text": text, "log_prob": -12.5, "length": 10, "score": score, "link": link}


def reply(text="That sounds hard.", pointer="", held=False, **reasons):
    """A generated reply. With a pointer, it is the answer to a doubtful sign of danger."""
    words = [("I", 0.1, 0.2), ("lost", 0.5, 0.1), ("my", 0.1, 0.1), ("job", 0.2, 0.5), ("\n", 0.1, 0.1)]
    glhg = {
        "intention": "to find work",
        "problem_type": "job crisis",
        "candidates": [candidate(text)],
        "chosen": 0,
        "attention": [dict(zip(("text", "global_attention", "local_attention"), w, strict=True)) for w in words],
    }
    if pointer:
        text = f"{text}\n\n{pointer}"
        glhg |= {"crisis": True, "danger": {"kind": "self-harm", "clear": False}, "pointer": pointer}
    return _completion(text, held, **glhg | reasons)


def clear_sign(pointer):
    return _completion(pointer, crisis=True, danger={"kind": "self-harm", "clear": True}, pointer=pointer)


def withheld(text):
    return _completion(text)


def error(status, message, held=False):
    return Answer(json.dumps({"error": {"message": message, "type": "server_error"}}), status, held=held)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        file = PAGE / (self.path.removeprefix(_PREFIX) or "index.html")
        if file not in PAGE.iterdir():
            return self._send(error(404, "not found"))
        text = file.read_text(encoding="utf-8")
        if file.suffix == ".html":
            text = text.replace("{notice}", html.escape(care.NOTICE))
        return self._send(Answer(text, media_type=_MEDIA_TYPES[file.suffix]))

    def do_POST(self):
        stand_in, body = self.server.stand_in, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != f"{_PREFIX}v1/chat/completions":
            return self._send(error(404, "not found"))
        answer = stand_in.answers.popleft() if stand_in.answers else reply()
        stand_in.received.append(Received(json.loads(body)["messages"], self.headers["Authorization"], len(body)))
        if answer.held:
            stand_in.holding.set()
            stand_in.release.wait()
        return self._send(answer)

    def _send(self, answer):
        content = answer.body.encode()
        with contextlib.suppress(ConnectionError):  # The page may have given up.
            self.send_response(answer.status)
            self.send_header("Content-Type", answer.media_type)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Content-Security-Policy", POLICY)
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 32  # The browser asks for the page's modules all at once.


class StandInServer:
    """Gives out `answers` in order, and then ordinary replies. It can be stopped and started on the same port."""

    def __init__(self):
        self.answers, self.received = deque(), []
        self.holding, self.release = threading.Event(), threading.Event()
        self._port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}{_PREFIX}"

    def start(self):
        self._http = _Server(("127.0.0.1", self._port), _Handler)
        self._http.stand_in, self._port = self, self._http.server_port
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.release.set()
        self._http.shutdown()
        self._http.server_close()
