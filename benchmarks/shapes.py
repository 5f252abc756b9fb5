"""The model's size and the rows' work, which every side of a benchmark shares."""

import math
import os
from typing import Any, NamedTuple

# `GLHG_BENCHMARK_SIZE=small` shrinks the model, to try the scripts themselves.
SMALL = os.environ.get("GLHG_BENCHMARK_SIZE") == "small"
_WIDTH, _LAYERS, _HEADS, VOCABULARY = (32, 1, 4, 500) if SMALL else (512, 8, 16, 54944)
# BlenderBot-small's config.
SHAPE: dict[str, Any] = {
    "model_type": "blenderbot-small",
    "vocab_size": VOCABULARY,
    "d_model": _WIDTH,
    "max_position_embeddings": 512,
    "scale_embedding": True,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "decoder_start_token_id": 1,
    "forced_eos_token_id": None,
} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in {"layers": _LAYERS, "attention_heads": _HEADS, "ffn_dim": 4 * _WIDTH}.items()
}
LONGEST = 40
# With this bias a random model ends a sample at about one token in ten, so replies average ESConv's 20 tokens.
END_BIAS = 0.7 * math.log(VOCABULARY / 8)


class Row(NamedTuple):
    job: str
    dialogues: int
    candidates: int
    shortest: int

    @classmethod
    def named(cls, name: str) -> "Row":
        """As in "beam_16", "sample_1x20" for 20 samples, or "sample_16_natural" for replies that end by themselves."""
        job, size, *natural = name.split("_")
        dialogues, _, candidates = size.partition("x")
        return cls(job, int(dialogues), int(candidates or (10 if job == "beam" else 1)), 10 if natural else LONGEST)


# A chat turn: its samples, and how many messages the conversation has in each round. The first round warms up.
SAMPLES, MESSAGES = 8, (18, 20, 22, 24)
