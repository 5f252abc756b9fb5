"""Times glhg_jax and a PyTorch baseline side by side, at BlenderBot-small's size. Prints one JSON line per row.

    python benchmarks/run.py [--quick]

Every measurement has a process to itself. Ours go through `train` and `Supporter.reply_many` on real ESConv examples.
"""

import argparse
import json
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from harness import HERE, STEP_SETTINGS, add_input_flags, add_precision_flag, random_backbone, run_python

from glhg_jax.base.files import locate
from glhg_jax.store.run_files import read_rows

QUICK_ROWS = ("train_16", "beam_1", "beam_16", "sample_16")
GPU_ROWS = ("train_128", "beam_64", "sample_64")
_PROBE = """
import json, time, torch
def seconds(dtype):
    x = torch.randn(512, 512).to(dtype)
    x @ x
    begun = time.perf_counter()
    for _ in range(5): x @ x
    return time.perf_counter() - begun
print(json.dumps([torch.cuda.is_available(), seconds(torch.bfloat16) / seconds(torch.float32)]))
"""


def time_replies(args: argparse.Namespace, workdir: str, name: str) -> None:
    """Every reply is 40 tokens long, as in torch_peer.py, and every round has new dialogues."""
    from glhg_jax import Supporter
    from glhg_jax.data.corpus import load_corpus
    from glhg_jax.data.dialogue import Dialogue, fixed_sample, targets
    from glhg_jax.devices import runtime

    runtime.start()
    method, size = name.split("_")
    settings = {"decode.method": method, "decode.min_length": 40, "mesh.eval_batch_size": size}
    supporter, rounds = Supporter.load(workdir, settings | {"mesh.precision": args.precision}), args.rounds
    points, times = fixed_sample(targets(load_corpus(args.source)["test"], 0), (rounds + 1) * int(size)), []
    for index in range(rounds + 1):
        dialogues = [Dialogue(point.history, point.situation) for point in points[index :: rounds + 1]]
        begun = time.perf_counter()
        supporter.reply_many(dialogues)
        times.append(1e3 * (time.perf_counter() - begun))
    print(json.dumps(statistics.median(times[1:])))


def our_training(args: argparse.Namespace, workdir: Path, size: str, gpu: bool) -> tuple[float, float]:
    """The median time between logged rows, so the input pipeline counts. The last row also waits for validation."""
    every = 20 if gpu else 1
    settings = {
        "data.source": args.source,
        "model.backbone": args.backbone,
        "mesh.precision": args.precision,
    } | STEP_SETTINGS
    settings |= {"train.batch_size": size, "train.steps": every * (args.rounds + 4), "train.log_every": every}
    settings |= {"train.eval_examples": 1, "train.validate_every": 10**6, "train.test": False}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    finished = run_python(["-m", "glhg_jax.train", "--config=esconv", f"--workdir={workdir}", *flags])
    times = [row["time"] for row in read_rows(locate(workdir))[:-1]]
    return 1e3 * statistics.median(b - a for a, b in pairwise(times)) / every, finished.peak_gb


def peer(name: str, mode: str, rounds: int) -> tuple[float, float]:
    job, size = name.split("_")
    flags = ["train"] if job == "train" else ["generate", f"--beams={10 if job == 'beam' else 0}"]
    finished = run_python([HERE / "torch_peer.py", *flags, f"--mode={mode}", f"--batch={size}", f"--rounds={rounds}"])
    return json.loads(finished.stdout)["ms"], finished.peak_gb


def row(args: argparse.Namespace, name: str, folder: Path, gpu: bool, bf16_cost: float) -> dict[str, Any]:
    training = name.startswith("train")
    if training:
        ours, peak = our_training(args, folder / name, name.split("_")[1], gpu)
    else:
        flags = [f"--rounds={args.rounds}", f"--source={args.source}", f"--precision={args.precision}"]
        finished = run_python([__file__, *flags, "--time-replies", folder / "train_16", name])
        ours, peak = json.loads(finished.stdout), finished.peak_gb
    # A CPU without bfloat16 arithmetic emulates it, and one step can then take minutes.
    modes = [
        "eager-fp32",
        *["eager-bf16"] * (gpu or bf16_cost < 2),
        *["compiled-bf16", "graphed-bf16"] * (gpu and training),
    ]
    peers = {mode: peer(name, mode, args.rounds) for mode in modes}
    against = "eager-fp32" if training and not gpu else min(peers, key=peers.__getitem__)
    return {
        "name": name,
        "jax_ms": round(ours, 1),
        "torch_ms": peers[against][0],
        "speedup": round(peers[against][0] / ours, 2),
        "torch_mode": against,
        "torch_ms_by_mode": {mode: ms for mode, (ms, _) in peers.items()},
        "jax_peak_gb": peak,
        "torch_peak_gb": peers[against][1],
    } | ({} if gpu else {"torch_bf16_matmul_cost": round(bf16_cost, 1)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="four rows, with fewer rounds")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--time-replies", nargs=2, help=argparse.SUPPRESS)
    add_input_flags(parser)
    add_precision_flag(parser)
    args = parser.parse_args()
    args.rounds = args.rounds or (2 if args.quick else 5)
    if args.time_replies:
        time_replies(args, *args.time_replies)
        return
    gpu, bf16_cost = json.loads(run_python(["-c", _PROBE]).stdout)
    with tempfile.TemporaryDirectory() as folder:
        args.backbone = random_backbone(args.backbone, Path(folder, "backbone"))
        for name in QUICK_ROWS + GPU_ROWS * (gpu and not args.quick):
            print(json.dumps(row(args, name, Path(folder), gpu, bf16_cost)), flush=True)


if __name__ == "__main__":
    main()
