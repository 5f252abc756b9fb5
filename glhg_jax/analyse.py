"""Print how a trained model's loss changes without the situation, the intention, the graph or older history."""

from collections.abc import Sequence

from glhg_jax import cli, config_flags


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg analyse", description=__doc__)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a run directory or an export")
    config_flags.add_split_flag(parser, "validation")
    config_flags.add_limit_flag(parser)
    args, overrides = config_flags.parse(parser, argv)
    from glhg_jax.devices import runtime
    from glhg_jax.studies import analysis, evaluation
    from glhg_jax.supporter import Supporter

    runtime.start()
    supporter, chosen = Supporter.load(args.workdir, overrides, cache=True), "data.source" in overrides
    examples = evaluation.examples_for(supporter, args.workdir, args.split, args.limit, any_corpus=chosen)
    found = analysis.analyse(supporter, examples.points)
    runtime.report({name: {"value": value, "interval": interval} for name, (value, interval, *_) in found.items()})


if __name__ == "__main__":
    cli.run(main)
