"""Any system's outputs, from a file."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, number_field, read_records, text_field
from glhg_jax.metrics.labels import Confusion, accuracy, confusion, macro_f1
from glhg_jax.metrics.text import text_metrics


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


def _history(record: Mapping[str, Any]) -> str:
    turns, speakers = record.get("history") or record.get("post") or "", record.get("speakers")
    if not isinstance(turns, list):
        return str(turns)
    labels = [f"{speaker}: " for speaker in speakers] if isinstance(speakers, list) else []
    return "\n".join(f"{label}{turn}" for label, turn in zip_longest(labels, turns, fillvalue=""))


def parse_generation(record: Mapping[str, Any], where: str) -> Generation:
    """Takes our field names, and those of the ESConv authors' code."""
    reply, reference = (
        text_field(record, where, "reply", "generation"),
        text_field(record, where, "reference", "response"),
    )
    likelihood = _amount(record, where, "loss"), _amount(record, where, "token_num")
    problems = (text_field(record, where, name, required=False) for name in ("problem_type", "true_problem_type"))
    strategies = (
        " ".join(text_field(record, where, *names, required=False).lower().split())
        for names in (("predicted_strategy", "strategy"), ("true_strategy",))
    )
    problem, true_problem = problems
    strategy, true_strategy = strategies
    number, history = _amount(record, where, "turn"), record.get("history")
    turn = None if number is None else int(number)
    cut = len(history) < (turn or 0) if isinstance(history, list) else "post" in record
    situation = text_field(record, where, "situation", required=False)
    return Generation(
        reply,
        reference,
        *likelihood,
        str(record.get("sample_id", "")),
        _history(record),
        problem,
        true_problem,
        strategy,
        true_strategy,
        situation,
        turn,
        cut,
    )


def read_generations(path: PathLike) -> list[Generation]:
    generations = [parse_generation(record, where) for where, record in read_records(path)]
    scored = [None not in (generation.loss, generation.tokens) for generation in generations]
    if any(scored) and not all(scored):
        raise UserError(f'{path}, record {scored.index(False) + 1}: lacks the "loss" and "token_num" that others have')
    return generations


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


def generation_metrics(generations: Sequence[Generation]) -> dict[str, float | None]:
    """`ppl` is None where the outputs carry no likelihoods."""
    ppl = perplexity(*(sum(column) for column in zip(*map(likelihood_counts, generations), strict=True)))
    replies = [generation.reply for generation in generations]
    scores = text_metrics(replies, [generation.reference for generation in generations])
    commonest = 100 * max(Counter(replies).values()) / len(replies)
    return {"ppl": ppl, **scores, "commonest_reply": commonest, "examples": len(generations)} | strategy_metrics(
        generations
    )
