"""Reads a request in OpenAI's chat-completions format."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import fold_keys
from glhg_jax.config import DecodeConfig
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.data.readers import SEEKERS, SUPPORTERS, SYSTEM_ROLES, parse_dialogue
from glhg_jax.guard.guard import require_readable

_GREEDY = {"temperature": 1.0, "top_p": 1e-9}
_TOOL_ROLES = ("tool", "function")
_MOST_STOPS = 16
Body = dict[str, Any]


@dataclass(frozen=True)
class ChatRequest:
    """`decoding` holds `decode.*` settings, all of them traced, so that no request can cause a compilation."""

    dialogue: Dialogue
    decoding: tuple[tuple[str, Any], ...]
    seed: int
    stops: tuple[str, ...]


def parse_body(content: bytes) -> Body:
    try:
        body = json.loads(content)
    except ValueError, RecursionError:
        raise UserError("the request is not JSON") from None
    require(isinstance(body, dict) and isinstance(body.get("messages"), list), 'the request needs a list of "messages"')
    return body


def _messages(body: Body) -> Iterator[tuple[str, Any, Any]]:
    """Each message's role and content, read as `parse_dialogue` reads them, and the message itself."""
    for message in body["messages"]:
        fields = fold_keys(message, "") if isinstance(message, dict) else {}
        role, content = (
            next((fields[name] for name in names if fields.get(name) is not None), None)
            for names in (("speaker", "role"), ("text", "content"))
        )
        yield role.strip().lower() if isinstance(role, str) else "", content, message


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    texts = (fold_keys(part, "").get("text") if isinstance(part, dict) else part for part in parts)
    return " ".join(" ".join(text for text in texts if isinstance(text, str)).split())


def what_was_said(body: Body) -> Dialogue:
    """All the text of a request, for the guard, however wrong the rest is. Unknown roles count as the user's."""
    said = [(role, _text(content)) for role, content, _ in _messages(body) if role not in _TOOL_ROLES]
    turns = (Turn(text, role not in SUPPORTERS) for role, text in said if text and role not in SYSTEM_ROLES)
    return Dialogue(tuple(turns), " ".join(text for role, text in said if text and role in SYSTEM_ROLES))


def _dialogue(body: Body) -> Dialogue:
    """System messages are the situation wherever they stand. Tools' results and empty messages are left out."""
    messages = list(_messages(body))
    system = [message for role, content, message in messages if role in SYSTEM_ROLES and content]
    turns = [(role, content, message) for role, content, message in messages if role not in SYSTEM_ROLES + _TOOL_ROLES]
    require(turns and (turns[-1][1] or turns[-1][0] not in SEEKERS), "the message is empty")
    spoken = [message for role, content, message in turns if content or role not in SEEKERS + SUPPORTERS]
    return parse_dialogue({"messages": system + spoken}, "the request")


def _decoding(body: Body, config: DecodeConfig) -> dict[str, Any]:
    given = {name: body.get(name) for name in ("temperature", "top_p", "seed")}
    given["max_tokens"] = (
        body.get("max_tokens") if body.get("max_completion_tokens") is None else body["max_completion_tokens"]
    )
    settings = {name: value for name, value in given.items() if value is not None}
    for name, value in settings.items():
        kinds = (int,) if name in ("seed", "max_tokens") else (int, float)
        require(type(value) in kinds, f'"{name}" must be {"a whole number" if kinds == (int,) else "a number"}')
    require(0 <= settings.get("temperature", 1) <= 2, '"temperature" must be from 0 to 2')
    require(0 <= settings.get("top_p", 1) <= 1, '"top_p" must be from 0 to 1')
    if min(settings.get("temperature", 1), settings.get("top_p", 1)) < 1e-3:
        settings |= _GREEDY
    longest = settings.pop("max_tokens", -1)
    require(longest, '"max_tokens" must be at least 1, or -1 for no limit')
    if 0 < longest < config.max_length:
        settings |= {"max_length": longest, "min_length": min(longest, config.min_length)}
    return settings


def _strategies(body: Body, config: DecodeConfig) -> dict[str, Any]:
    """A request can bar more strategies than the server does, and never fewer."""
    given = body.get("glhg") or {}
    require(isinstance(given, dict), '"glhg" must be an object')
    forced, barred = given.get("strategy") or "", given.get("barred_strategies") or []
    valid = isinstance(barred, list) and all(isinstance(name, str) for name in (forced, *barred))
    require(valid, 'in "glhg", "strategy" must be a text and "barred_strategies" a list of texts')
    settings = {
        "strategy": forced,
        "barred_strategies": ",".join([config.barred_strategies, *barred]) if barred else "",
    }
    return {name: value for name, value in settings.items() if value}


def _stops(body: Body) -> tuple[str, ...]:
    stop = body.get("stop") or []
    stops = stop if isinstance(stop, list) else [stop]
    valid = len(stops) <= _MOST_STOPS and all(isinstance(text, str) for text in stops)
    require(valid, f'"stop" must be a text, or a list of at most {_MOST_STOPS}')
    return tuple(filter(None, stops))


def parse_request(body: Body, config: DecodeConfig) -> ChatRequest:
    require(body.get("n") in (None, 1), '"n" must be 1; the candidates are under "glhg" in the response')
    for name in ("tool_choice", "function_call"):
        require(body.get(name) in (None, "auto", "none"), f'"{name}" forces a call, and this model calls no tools')
    dialogue, decoding = _dialogue(body), _decoding(body, config) | _strategies(body, config)
    require(dialogue.turns[-1].seeker, "the last message must be the user's")
    require(dialogue.turns[-1].text, "the message is empty")
    require_readable(dialogue)
    seed = decoding.pop("seed", config.seed) % 2**32
    return ChatRequest(dialogue, tuple(sorted(decoding.items())), seed, _stops(body))
