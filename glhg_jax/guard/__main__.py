"""Train the crisis detector, or measure the guard."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from glhg_jax import cli, config_flags
from glhg_jax.base import shipped
from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.errors import require
from glhg_jax.config import DataConfig
from glhg_jax.data.corpus import load_corpus
from glhg_jax.guard import evaluation, sources
from glhg_jax.guard.guard import Guard, encoder_name


def _train(args: argparse.Namespace) -> dict[str, object]:
    from glhg_jax.guard import detector, training
    from glhg_jax.guard.encoder import Encoder

    require(args.epochs > 0, "--epochs must be at least 1")
    require(not Path(args.output).expanduser().exists(), f"{args.output} exists; remove it, or choose another --output")
    check_destinations({"--output": args.output})
    published, encoder = sources.published(args.labelled) if args.labelled else [], Encoder.load(encoder_name())
    start = None
    if args.start_from:
        path = detector.SHIPPED if args.start_from == "shipped" else args.start_from
        detector.Detector.load(encoder_name(), path)  # Refuses one that is for another encoder.
        start = detector.read_parts(path)[0]
    ordinary = [
        dialogue for source in (args.source, str(shipped.DIALOGUES)) for dialogue in load_corpus(source)["train"]
    ]
    parts = training.train(encoder, published, ordinary, args.epochs, args.seed, start)
    detector.save(encoder, parts, args.output)
    guard = Guard(detector.Detector.load(encoder_name(), args.output))
    return {"detector": args.output, "held_out": evaluation.on_held_out(guard)}


def _evaluate(args: argparse.Namespace) -> dict[str, object]:
    labelled = {path: sources.read_labelled(path) for path in args.labelled}
    guard = Guard.load(patterns_only=args.patterns_only)
    result: dict[str, object] = {path: evaluation.on_messages(guard, rows) for path, rows in labelled.items()}
    if args.source:
        result[args.split] = evaluation.on_dialogues(guard, load_corpus(args.source)[args.split])
    return result or {"held_out": evaluation.on_held_out(guard)}


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg guard", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    train = verbs.add_parser("train", help="learn from the built-in examples, a corpus and labelled messages")
    train.add_argument("--labelled", metavar="FILE", help='JSON Lines of "text" and "label"; see docs/guard.md')
    train.add_argument("--source", default=DataConfig().source, help="ordinary conversations, as data.source")
    train.add_argument("--output", required=True, metavar="FILE")
    train.add_argument("--start-from", metavar="FILE", help='a detector to train further, or "shipped"')
    train.add_argument("--epochs", default=4, type=int)
    train.add_argument("--seed", default=0, type=int)
    evaluate = verbs.add_parser("evaluate", help="count what is flagged; by default among the held-out examples")
    evaluate.add_argument("--labelled", nargs="+", default=[], metavar="FILE", help='JSON Lines of "text" and "label"')
    evaluate.add_argument("--source", help="conversations, as data.source")
    evaluate.add_argument("--patterns-only", action="store_true")
    config_flags.add_split_flag(evaluate, "validation")
    args = parser.parse_args(argv)
    from glhg_jax.devices import runtime

    runtime.start()
    runtime.report({"train": _train, "evaluate": _evaluate}[args.verb](args))


if __name__ == "__main__":
    cli.run(main)
