"""Train an intention model, annotate dialogues with one, or score one."""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path

from glhg_jax import cli, config_flags
from glhg_jax.base import shipped
from glhg_jax.config import Config

_OWN_RUN = "runs/intentions"
_SETTINGS = {"annotate": {"data.columns", "data.seekers", "data.supporters"}, "evaluate": set[str]()}


def _train(args: argparse.Namespace, overrides: dict[str, str]) -> dict[str, object]:
    from glhg_jax.intentions import atomic
    from glhg_jax.training.job import fit
    from glhg_jax.training.run_directory import RunDirectory

    config = atomic.recipe({"data.source": args.tuples[0], **overrides})
    tuples = [pair for path in args.tuples for pair in atomic.read_tuples(path)]
    corpus = atomic.as_corpus(tuples, atomic.is_decoder_only(config))
    with contextlib.closing(RunDirectory(args.workdir)) as run:
        fit(config, corpus, run)
    return {"model": str(run.path)}


def _annotate(args: argparse.Namespace, overrides: dict[str, str]) -> dict[str, object]:
    from glhg_jax.intentions.annotation import annotate

    data = Config().updated(overrides | {"data.source": args.source}).data
    return annotate(args.model, data, args.output, rewrite=args.rewrite)


def _evaluate(args: argparse.Namespace, _: dict[str, str]) -> dict[str, object]:
    from glhg_jax.intentions import atomic

    return dict(atomic.evaluate(args.model, args.references))


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg intentions", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    train = verbs.add_parser("train", help="train on ATOMIC's xIntent tuples; takes --config.* overrides")
    train.add_argument("--tuples", nargs="+", required=True, metavar="FILE", help="rows of head, relation and tail")
    train.add_argument("--workdir", default=_OWN_RUN, metavar="DIR")
    annotate = verbs.add_parser("annotate", help="write the intention table of a corpus")
    annotate.add_argument("--source", default="thu-coai/esconv", help="as data.source")
    annotate.add_argument("--output", required=True, metavar="FILE")
    annotate.add_argument("--rewrite", action=argparse.BooleanOptionalAction, default=True, help='"I" as "PersonX"')
    evaluate = verbs.add_parser("evaluate", help="ROUGE-L against reference answers")
    evaluate.add_argument("--references", required=True, metavar="FILE", help='JSON Lines of "head" and "tails"')
    for verb in (annotate, evaluate):
        verb.add_argument(
            "--model",
            default=_OWN_RUN if Path(_OWN_RUN).exists() else str(shipped.INTENTION_MODEL),
            help=f"a COMET-BART checkpoint, or a run of `train`; by default {_OWN_RUN}, or else the shipped model",
        )
    args, overrides = config_flags.parse(parser, argv)
    if unused := overrides.keys() - _SETTINGS.get(args.verb, overrides):
        parser.error(f"{args.verb} does not take --config.{min(unused)}")
    from glhg_jax.devices import runtime

    runtime.start()
    runtime.report({"train": _train, "annotate": _annotate, "evaluate": _evaluate}[args.verb](args, overrides))


if __name__ == "__main__":
    cli.run(main)
