"""Any system's outputs as records, and their scores."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, number_field, read_records, text_field
from glhg_jax.metrics.further import further_metrics
from glhg_jax.metrics.labels import Confusion, accuracy, confusion, macro_f1
from glhg_jax.metrics.text import Splitter, text_metrics, words

# JSON objects, each with the place to name in an error.
Records = list[tuple[str, dict[str, Any]]]
REPLY, REFERENCE = ("reply", "generation", "prediction", "hypothesis"), ("reference", "response")
_CHAT_ROLES = {"user": "seeker", "assistant": "supporter"}


@dataclass(frozen=True)
class Generation:
    """`loss` is the reference's mean negative log-likelihood over its `tokens`. `history` is for people to read.

    `turn` is the number of turns before the reply, and `history_cut` says that `history` may lack the earliest.
    """

    reply: str
    reference: str
    loss: float | None
    tokens: float | None
    dialogue: str
    history: str
    problem_type: str
    true_problem_type: str
    predicted_strategy: str = ""
    true_strategy: str = ""
    situation: str = ""
    turn: int | None = None
    history_cut: bool = False


def _amount(record: Mapping[str, Any], where: str, name: str) -> float | None:
    value = number_field(record, where, name)
    require(value is None or 0 <= value < math.inf, f'{where}: "{name}" must be a finite number, at least 0')
    return value


def _label(record: Mapping[str, Any], where: str, *names: str) -> str:
    """A name or a number. 3, 3.0 and "3" are one label."""
    name = next((name for name in names if record.get(name) is not None), "")
    value = record.get(name, "")
    require(type(value) in (str, int, float), f'{where}: "{name}" must be a text or a number')
    label = " ".join(str(value).lower().split())
    return label.removesuffix(".0") if label.removesuffix(".0").isdecimal() else label


def place_of(record: Mapping[str, Any], where: str) -> tuple[str, int | None]:
    """The dialogue and the turn, as far as a record names them."""
    turn = _amount(record, where, "turn")
    require(turn is None or turn.is_integer(), f'{where}: "turn" must be a whole number')
    return _label(record, where, "sample_id"), None if turn is None else int(turn)


def _history(record: Mapping[str, Any], turn: int | None) -> tuple[str, bool]:
    """The turns before the reply, and whether earlier ones may be missing."""
    turns, speakers = record.get("history") or record.get("post") or "", record.get("speakers")
    messages = record.get("messages")
    if not turns and isinstance(messages, list) and all(isinstance(message, dict) for message in messages):
        turns = [message.get("content") for message in messages]
        speakers = [_CHAT_ROLES.get(role := str(message.get("role")), role) for message in messages]
    if not isinstance(turns, list):
        return str(turns), "post" in record
    labels = [f"{speaker}: " for speaker in speakers] if isinstance(speakers, list) else []
    lines = (f"{label}{text}" for label, text in zip_longest(labels, turns, fillvalue=""))
    return "\n".join(lines), len(turns) < (turn or 0)


def parse_generation(record: Mapping[str, Any], where: str) -> Generation:
    """Takes our field names, and those of the ESConv authors' code, which numbers the strategies."""
    dialogue, turn = place_of(record, where)
    history, cut = _history(record, turn)
    numbered = record.get("cls_strategy_id") is not None
    predicted = ["pred_strategy_id"] if numbered else ["predicted_strategy", "strategy"]
    return Generation(
        reply=text_field(record, where, *REPLY),
        reference=text_field(record, where, *REFERENCE),
        loss=_amount(record, where, "loss"),
        tokens=_amount(record, where, "token_num"),
        dialogue=dialogue,
        history=history,
        problem_type=_label(record, where, "problem_type"),
        true_problem_type=_label(record, where, "true_problem_type"),
        predicted_strategy=_label(record, where, *predicted),
        true_strategy=_label(record, where, "cls_strategy_id" if numbered else "true_strategy"),
        situation=text_field(record, where, "situation", required=False),
        turn=turn,
        history_cut=cut,
    )


def parse_generations(records: Records) -> list[Generation]:
    """One system's, which must all have likelihoods or none, and answer each example once."""
    generations = [parse_generation(record, where) for where, record in records]
    scored = [None not in (generation.loss, generation.tokens) for generation in generations]
    if any(scored) and not all(scored):
        raise UserError(f'{records[scored.index(False)][0]}: lacks the "loss" and "token_num" that others have')
    seen = set()
    for (where, _), generation in zip(records, generations, strict=True):
        if generation.dialogue and generation.turn is not None:
            place = generation.dialogue, generation.turn
            require(place not in seen, f'{where}: repeats the "sample_id" and "turn" of an earlier record')
            seen.add(place)
    return generations


def read_generations(path: PathLike) -> list[Generation]:
    return parse_generations(read_records(path))


def likelihood_counts(generation: Generation) -> tuple[float, float]:
    """The total negative log-likelihood and the token count, both zero where the output has none."""
    tokens = 0.0 if generation.loss is None else generation.tokens or 0.0
    return (generation.loss or 0.0) * tokens, tokens


def perplexity(nll: float, tokens: float) -> float | None:
    return math.exp(min(nll / tokens, 700)) if tokens else None  # The cap keeps exp() from overflowing.


def strategy_confusion(generations: Sequence[Generation]) -> Confusion:
    return confusion((generation.true_strategy, generation.predicted_strategy) for generation in generations)


def strategy_metrics(generations: Sequence[Generation]) -> dict[str, float]:
    counts = strategy_confusion(generations)
    return {"strategy_accuracy": accuracy(counts), "strategy_macro_f1": macro_f1(counts)} if counts else {}


def problem_metrics(generations: Sequence[Generation]) -> dict[str, float]:
    """A true label that the model was not trained on counts as wrong."""
    counts = confusion((generation.true_problem_type, generation.problem_type) for generation in generations)
    return {"problem_accuracy": accuracy(counts)} if counts else {}


def generation_metrics(generations: Sequence[Generation], split: Splitter = words) -> dict[str, float | None]:
    """The paper's. `ppl` is None where the outputs carry no likelihoods."""
    ppl = perplexity(*(sum(column) for column in zip(*map(likelihood_counts, generations), strict=True)))
    replies = [generation.reply for generation in generations]
    scores = text_metrics(replies, [generation.reference for generation in generations], split)
    counts = {"commonest_reply": 100 * max(Counter(replies).values()) / len(replies), "examples": len(generations)}
    return {"ppl": ppl, **scores, **counts, **problem_metrics(generations), **strategy_metrics(generations)}


def all_metrics(generations: Sequence[Generation], split: Splitter = words) -> dict[str, float | None]:
    """The paper's, and those of later papers."""
    once = functools.cache(split)
    further = further_metrics([once(g.reply) for g in generations], [once(g.reference) for g in generations])
    return {**generation_metrics(generations, once), **further}
