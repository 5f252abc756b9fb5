"""What the guard adds to a turn: reading the seeker's message, and screening the candidates.

    python benchmarks/guard.py [--source=ESCONV] [--dialogues=40]

It replays validation dialogues turn by turn. Twenty real supporter turns stand in for each turn's candidates.
"""

import argparse
import json
import random
import time

import numpy as np
from harness import add_input_flags

from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.devices import runtime
from glhg_jax.guard.guard import MAX_MESSAGE, Guard


def milliseconds(guard: Guard, dialogue: Dialogue, candidates: list[str]) -> float:
    begun = time.perf_counter()
    guard.shortlist(candidates, guard.assess(dialogue))
    return 1000 * (time.perf_counter() - begun)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_input_flags(parser)
    parser.add_argument("--dialogues", type=int, default=40)
    args, chance = parser.parse_args(), random.Random(0)
    runtime.start()
    dialogues = load_corpus(args.source)["validation"][: args.dialogues]
    turns = [turn for dialogue in dialogues for turn in dialogue.turns]
    # A generated reply stops at 40 tokens, which is about 32 words.
    replies = [" ".join(turn.text.split()[:32]) for turn in turns if not turn.seeker]
    begun, guard = time.perf_counter(), Guard.load()
    guard.warm_up()
    result = {"start_seconds": time.perf_counter() - begun}
    times = [
        milliseconds(guard, Dialogue(dialogue.turns[: index + 1], dialogue.situation), chance.sample(replies, 20))
        for dialogue in dialogues
        for index, turn in enumerate(dialogue.turns)
        if turn.seeker
    ]
    result |= {"turns": len(times), "median_ms": np.median(times), "95th_percentile_ms": np.percentile(times, 95)}
    for size in (1000, MAX_MESSAGE):
        message = Turn(" ".join(turn.text for turn in turns if turn.seeker)[:size], True)
        result[f"{size}_characters_ms"] = np.median(
            [milliseconds(guard, Dialogue((message,)), replies[:20]) for _ in range(5)]
        )
    print(json.dumps({name: round(value, 1) for name, value in result.items()}))


if __name__ == "__main__":
    main()
