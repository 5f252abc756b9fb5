"""Times glhg_jax and its peers side by side, at BlenderBot-small's size. Prints one JSON line per row.

    python benchmarks/run.py [--quick] [--rows NAME ...]

Every measurement has a process to itself. `speedup` is over the fastest peer. gpu_check.py runs an accelerator's rows.
"""

import argparse
import importlib.util
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import HERE, Finished, add_input_flags, add_precision_flag, run_python

ROWS = ("train_16", "beam_1", "beam_16", "sample_16", "sample_16_natural", "sample_1x20")
OURS = "glhg_jax"
Commands = dict[str, list[object]]


def commands(name: str, rounds: int, folder: Path, source: object, *, gpu: bool, precision: str = "auto") -> Commands:
    """By the name of each side. `folder` holds our model, and gets the peers'."""
    from glhg_jax.devices.precision import cpu_multiplies_bfloat16

    training = name.startswith("train")
    # A CPU without bfloat16 arithmetic emulates it, and one step can then take minutes.
    modes = ["eager-fp32"] * (not gpu) + ["eager-bf16"] * (gpu or cpu_multiplies_bfloat16())
    modes += ["compiled-bf16", "graphed-bf16"] * (gpu and training)
    found: Commands = {OURS: [HERE / "ours.py", name, precision, rounds, folder / "model", source]}
    found |= {f"torch {mode}": [HERE / "torch_peer.py", name, mode, rounds] for mode in modes}
    for kind in ("float32", "int8") if not (training or gpu) and importlib.util.find_spec("ctranslate2") else ():
        found[f"ctranslate2 {kind}"] = [HERE / "ctranslate2_peer.py", name, kind, rounds, folder / "ctranslate2"]
    return found


def summary(name: str, sides: Mapping[str, Finished]) -> dict[str, Any]:
    ms = {side: round(float(finished.stdout.split()[-1]), 1) for side, finished in sides.items()}
    row: dict[str, Any] = {"name": name, "ms": ms, "peak_gb": {side: done.peak_gb for side, done in sides.items()}}
    if OURS in ms and (peer := min(ms.keys() - {OURS}, key=ms.__getitem__, default=None)):
        row |= {"fastest_peer": peer, "speedup": round(ms[peer] / ms[OURS], 2)}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="two rounds in place of five")
    parser.add_argument("--rows", nargs="+", default=ROWS, metavar="NAME")
    parser.add_argument("--without", default="", metavar="TEXT", help='leave out the peers so named, as "torch"')
    add_input_flags(parser)
    add_precision_flag(parser)
    args = parser.parse_args()
    import stand_ins
    from shapes import SHAPE

    from glhg_jax.base.hub import Repository
    from glhg_jax.devices.precision import on_cpu
    from glhg_jax.pretrained.tokenizer_files import pretrained_tokenizer

    if not on_cpu():
        parser.error("on an accelerator, run gpu_check.py")
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = pretrained_tokenizer(Repository(args.backbone), SHAPE["model_type"], SHAPE["vocab_size"])
        stand_ins.write_model(Path(folder, "model"), tokenizer)
        for name in args.rows:
            sides = commands(
                name, 2 if args.quick else 5, Path(folder), args.source, gpu=False, precision=args.precision
            )
            wanted = {side: command for side, command in sides.items() if not args.without or args.without not in side}
            print(
                json.dumps(summary(name, {side: run_python(command) for side, command in wanted.items()})), flush=True
            )


if __name__ == "__main__":
    main()
