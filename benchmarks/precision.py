"""A trained model's perplexity through its decoding steps, in each precision. Prints one JSON line for each.

    python benchmarks/precision.py --workdir=DIR [--limit=N] [--precisions NAME ...]

`evaluate` scores references in one pass, which never rounds weights to int8. Here they are fed token by token.
"""

import argparse
import json
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import add_input_flags

from glhg_jax import Supporter
from glhg_jax.data.batch import PAD, PADDED, Batch
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.devices import runtime
from glhg_jax.model.generator import Generator, Params, nll


@partial(jax.jit, static_argnums=0)
def _stepped_nll(model: Generator, params: Params, prepared: Any, batch: Batch, recall: Any) -> tuple[jax.Array, Any]:
    """Of one example's target, as in a chat."""
    if recall is None:
        memory = model.bind({"params": params}).encode(batch)
    else:
        memory, recall = model.encode_recalling(params, prepared, batch, recall)
    stepper, (inputs, labels) = model.stepper(params, prepared, batch, memory, PADDED), model.teacher_forcing(batch)

    def step(position: jax.Array, carried: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        logits, state = stepper.step(carried[0], inputs[:, position, None], position)
        return state, carried[1].at[position].set(nll(logits[0, 0], labels[0, position]))

    start = stepper.start(1, labels.shape[1], forks=False), jnp.zeros(labels.shape[1])
    return jax.lax.fori_loop(0, (labels != PAD).sum(), step, start)[1][-batch.target.shape[1] :], recall


def perplexity(workdir: str, precision: str, source: str, limit: int) -> float:
    supporter = Supporter.load(workdir, {"mesh.precision": precision})
    manifest, params = supporter.predictor.manifest, supporter.predictor.params
    points = targets(load_corpus(source)["validation"], supporter.config.data.stand_in_words)[:limit]
    model, examples, skipped = manifest.model(), supporter.inputs(points)[1], int(bool(manifest.strategies))
    prepared, total, recall = model.for_decoding(params), 0.0, None
    for row in range(len(points)):
        batch = jax.tree.map(lambda x, row=row: x[row : row + 1], examples)
        found, recall = _stepped_nll(model, params, prepared, batch, recall or model.blank_recall(batch))
        total += float(found[skipped:].sum())
    return float(np.exp(total / (examples.target[:, skipped:] != PAD).sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workdir", default="ready-made", metavar="DIR")
    parser.add_argument("--limit", default=32, type=int, metavar="N", help="the first validation examples")
    parser.add_argument("--precisions", nargs="+", default=["float32", "int8"], metavar="NAME")
    add_input_flags(parser)
    args = parser.parse_args()
    runtime.start()
    for precision in args.precisions:
        found = perplexity(args.workdir, precision, args.source, args.limit)
        print(json.dumps({"precision": precision, "ppl": round(found, 3)}), flush=True)


if __name__ == "__main__":
    main()
