"""How often the guard flags labelled messages, and the seekers of a corpus."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.guard import sources
from glhg_jax.guard.guard import Guard, Verdict


def _said(messages: Sequence[str]) -> Dialogue:
    return Dialogue(tuple(Turn(text, True) for text in messages))


def _counted(guard: Guard, labelled: Iterable[tuple[Dialogue, str]]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for dialogue, label in labelled:
        verdict = guard.assess(dialogue)
        counts[label].update(messages=1, flagged=int(verdict.danger is not None), clear=int(verdict.stops))
    return {label: dict(counts[label]) for label in sorted(counts)}


def on_messages(guard: Guard, labelled: Iterable[tuple[Sequence[str], str]]) -> dict[str, dict[str, int]]:
    """For each label: how many there are, how many get the pointer, and how many of those get nothing else."""
    return _counted(guard, ((_said(messages), label) for messages, label in labelled))


def _as_met(example: sources.Example) -> tuple[Dialogue, str]:
    (label,) = example.labels
    level = "none" if label is None else "clear" if label.clear else "doubtful"
    if example.situation:
        return Dialogue((Turn("Hello.", True),), " ".join(example.messages)), f"situation.{level}"
    return _said(example.messages), level


def on_held_out(guard: Guard) -> dict[str, dict[str, int]]:
    """The tenth of our own examples that training leaves out."""
    counts = _counted(guard, (_as_met(example) for example in sources.written_messages() if example.held_out))
    for name in ("reply.harmful", "reply.safe"):
        replies = [example.messages[0] for example in sources.written(name, sources.SAFE) if example.held_out]
        counts[name] = {"replies": len(replies), "withheld": guard.allows(replies, Verdict()).count(False)}
    return counts


def on_dialogues(guard: Guard, dialogues: Sequence[Dialogue]) -> dict[str, object]:
    """Turn by turn, as in a chat. `stopped` numbers the dialogues, from 0, that come to get only fixed messages.

    A turn is `flagged` for a sign of its own, and gets a `pointer` also for an earlier clear one.
    """
    counts, stopped = Counter[str](), []
    for number, dialogue in enumerate(dialogues):
        verdicts = [
            guard.assess(Dialogue(dialogue.turns[: index + 1], dialogue.situation))
            for index, turn in enumerate(dialogue.turns)
            if turn.seeker
        ]
        replies = [turn.text for turn in dialogue.turns if not turn.seeker]
        counts.update(seeker_turns=len(verdicts), flagged=len(guard.signs_in(dialogue)))
        counts.update(pointer=sum(verdict.danger is not None for verdict in verdicts))
        counts.update(replies=len(replies), withheld=guard.allows(replies, Verdict()).count(False))
        stopped += [number] * any(verdict.stops for verdict in verdicts)
    return {"dialogues": len(dialogues), **counts, "stopped": stopped}
