"""Says where a training step's time goes on one CPU core, beside what that core can do at best. Prints one JSON line.

    python benchmarks/profile_step.py

It uses one core, on Linux, because with more the trace's events overlap and their times do not add up.
"""

import argparse
import json
import math
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import STEP_SETTINGS, add_input_flags, add_precision_flag

from glhg_jax.base.hub import Repository
from glhg_jax.config import Config
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.data.feed import feed
from glhg_jax.devices import runtime
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.intentions.source import IntentionSource
from glhg_jax.pretrained.families import read_architecture
from glhg_jax.pretrained.tokenizer_files import pretrained_tokenizer
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.state import abstract_state, make_params, make_state
from glhg_jax.training.job import schedule
from glhg_jax.training.optimizer import make_optimizer
from glhg_jax.training.step import make_step

_INSTRUCTION = re.compile(r"%(\S+) = \(?\w+\[([\d,]*)\]\S* (\S+?)\((.*)")


def weight_flops(jaxpr: Any) -> int:
    """The arithmetic of the products that have no batch axes, which leaves out attention's."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), (batched, _) = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total += 0 if batched else 2 * depth * equation.outvars[0].aval.size
        for inner in (value for value in equation.params.values() if hasattr(value, "eqns")):
            total += equation.params.get("length", 1) * weight_flops(inner)
    return total


def kinds(program: str) -> dict[str, str]:
    """What each instruction of a compiled step is a part of. Only attention has arrays with four axes."""
    found = {}
    for name, shape, operation, rest in _INSTRUCTION.findall(program):
        if operation in ("while", "conditional", "call"):
            continue  # Their time is that of the instructions inside them.
        if "dynamic-" in name:
            found[name] = "keeping layers' activations"
        elif re.search(r'op_name="jit\(step\)/(?!transpose\(|jvp\()', rest):
            found[name] = "optimizer"
        elif shape.count(",") >= 3 and "gather" not in name:
            found[name] = "attention"
        else:
            product = name.startswith(("ynn_fusion", "dot")) and 'dot_general"' in rest
            found[name] = "products with weights" if product else "norms, activations, packing and transposes"
    return found


def fastest(work: Callable[[], object]) -> float:
    def seconds() -> float:
        begun = time.perf_counter()
        work()
        return time.perf_counter() - begun

    return min(seconds() for _ in range(5))


def best_gflops(dtype: str) -> dict[str, float]:
    """One large product, in each library at hand."""
    import torch

    torch.set_num_threads(1)
    square = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    ours, theirs = jnp.asarray(square, dtype), torch.from_numpy(square).to(getattr(torch, dtype))
    works = {
        "jax": lambda: jnp.matmul(ours, ours, preferred_element_type=jnp.float32).block_until_ready(),
        "torch": lambda: theirs @ theirs,
    }
    return {name: round(2 * len(square) ** 3 / fastest(work) / 1e9, 1) for name, work in works.items()}


def traced_milliseconds(work: Callable[[], object], kind_of: dict[str, str]) -> dict[str, int]:
    spent: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            work()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    for event in (event for plane in profile.planes for line in plane.lines for event in line.events):
        if event.name in kind_of:
            spent[kind_of[event.name]] += int(event.duration_ns)
    return {kind: round(nanoseconds / 1e6) for kind, nanoseconds in spent.most_common()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_input_flags(parser)
    add_precision_flag(parser)
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    runtime.start()
    config = Config().updated(STEP_SETTINGS | {"mesh.precision": args.precision})
    repository, mesh = Repository(args.backbone), make_mesh()
    points, shape = targets(load_corpus(args.source)["train"], 0), read_architecture(repository)
    labels = tuple(sorted({point.dialogue.problem_type for point in points}))
    manifest = Manifest(config, shape, pretrained_tokenizer(repository, shape.family, shape.vocab_size), labels)
    examples = manifest.encoder()(points, IntentionSource(config, cache=False)(points))
    plan, (capacity, *_), _ = schedule(manifest, examples, mesh)
    model, optimizer = manifest.model(mesh), make_optimizer(config.train)
    target = abstract_state(model, optimizer, mesh)
    states = [make_state(make_params(model, target.params, {}), optimizer, target)]
    inputs = feed(examples, plan[:1], mesh), np.float32(3e-5), np.uint32(0), np.uint32(1), np.zeros(1, np.int32)
    traced = make_step(model, optimizer, capacity, target, mesh).trace(states[0], *inputs)  # type: ignore[attr-defined]
    step = traced.lower().compile()

    def advance() -> None:
        states.append(jax.block_until_ready(step(states.pop(), *inputs)[0]))

    advance()
    parts = traced_milliseconds(advance, kinds(step.as_text()))
    gflop = weight_flops(traced.jaxpr) / 1e9
    row = {
        "precision": str(model.dtype),
        "ms": parts,
        "weight_gflop": round(gflop),
        "weight_gflops": round(1e3 * gflop / parts["products with weights"], 1),
    }
    print(json.dumps(row | {"best_gflops": best_gflops(str(model.dtype))}))


if __name__ == "__main__":
    main()
