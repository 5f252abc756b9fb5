"""Build a re-ranker from causal knowledge, or evaluate one."""

from collections.abc import Sequence
from dataclasses import fields

from glhg_jax import cli
from glhg_jax.base import shipped
from glhg_jax.causality import store
from glhg_jax.causality.build import build
from glhg_jax.causality.evaluation import evaluate
from glhg_jax.causality.training import TrainingConfig
from glhg_jax.config import SPACY_MODEL
from glhg_jax.devices import runtime


def _parser() -> cli.Parser:
    parser = cli.Parser(prog="glhg causality", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    building = commands.add_parser("build", help="extract causal pairs and train the RFTM on them")
    building.add_argument("--output", required=True, metavar="DIR")
    building.add_argument(
        "--pairs",
        action="extend",
        nargs="+",
        default=[],
        metavar="FILE",
        help="ATOMIC-2020, ConceptNet, or your own causes and effects; by default the first two are downloaded",
    )
    building.add_argument("--dialogues", default="", metavar="SOURCE", help="also mine this corpus's training split")
    building.add_argument("--no-table", action="store_true", help="keep only the RFTM, for --select=direct")
    building.add_argument("--overwrite", action="store_true", help="replace a re-ranker that is already in DIR")
    for field in fields(TrainingConfig):
        building.add_argument(
            f"--{field.name}", type=type(field.default), default=field.default, help="default: %(default)s"
        )
    evaluating = commands.add_parser("evaluate", help="score a re-ranker on public test sets")
    evaluating.add_argument("--model", default=str(shipped.RERANKER), metavar="DIR", help="by default the shipped one")
    for name in ("hard", "transitive", "copa"):
        evaluating.add_argument(f"--{name}", default="", metavar="FILE")
    for command in (building, evaluating):
        command.add_argument("--spacy_model", default=SPACY_MODEL, help="a name or a folder (default: %(default)s)")
    return parser


def main(argv: Sequence[str]) -> None:
    args = _parser().parse_args(argv)
    runtime.use_compilation_cache()
    if args.command == "evaluate":
        runtime.report(evaluate(args.model, args.spacy_model, args.hard, args.transitive, args.copa))
        return
    config = TrainingConfig(**{field.name: getattr(args, field.name) for field in fields(TrainingConfig)})
    store.check_destination(args.output, args.overwrite)
    reranker = build(args.pairs, args.dialogues, args.spacy_model, config, with_table=not args.no_table)
    store.save(reranker, args.output, args.overwrite)
    runtime.report(reranker.summary)


if __name__ == "__main__":
    cli.run(main)
