"""Writes a reply in OpenAI's chat-completions format."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from glhg_jax import care
from glhg_jax.reply import Reply

MODEL = {"id": "glhg", "object": "model", "created": 0, "owned_by": "glhg_jax"}


def _reasons(reply: Reply) -> dict[str, Any]:
    danger = reply.danger and asdict(reply.danger)
    guarded = {"notice": care.NOTICE, "crisis": reply.crisis, "danger": danger, "pointer": reply.pointer}
    if not reply.candidates:
        return guarded
    return guarded | {
        "intention": reply.intention,
        "problem_type": reply.problem_type,
        "strategy": reply.strategy,
        "candidates": reply.scored_candidates(),
        "chosen": reply.selection.index,
        "attention": [asdict(word) for word in reply.attention],
    }


def completion(reply: Reply, stops: Sequence[str] = (), max_length: int = 0) -> dict[str, Any]:
    """`stops` and `max_length` bear on generated text alone: fixed text is never cut."""
    text, tokens, finish = reply.text, 0, "stop"
    if reply.candidates:
        chosen = reply.candidates[reply.selection.index]
        end = min((chosen.text.index(stop) for stop in stops if stop in chosen.text), default=len(chosen.text))
        text, tokens = chosen.text[:end] + text.removeprefix(chosen.text), chosen.length
        finish = "length" if tokens >= max_length and end == len(chosen.text) else "stop"
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": tokens}
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "created": int(time.time()),
        "model": MODEL["id"],
        "object": "chat.completion",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}],
        "usage": usage | {"total_tokens": sum(usage.values())},
        "glhg": _reasons(reply),
    }


def as_events(whole: dict[str, Any], with_usage: bool) -> Iterator[str]:
    """A completion as a stream. The reply is known only when selection ends, so it is one chunk."""
    (choice,), header = whole["choices"], {name: whole[name] for name in ("id", "created", "model")}
    header |= {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})
    chunks = [
        {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "glhg": whole["glhg"]},
    ]
    for chunk in chunks + [{"choices": [], "usage": whole["usage"]}] * with_usage:
        yield f"data: {json.dumps(header | chunk)}\n\n"
    yield "data: [DONE]\n\n"
