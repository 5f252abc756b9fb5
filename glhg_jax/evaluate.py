"""Print the paper's metrics for a trained model, or for any system's outputs."""

import json
from collections.abc import Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg evaluate", description=__doc__)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--workdir", metavar="DIR", help="a run directory or an export")
    subject.add_argument("--generations", metavar="FILE", help='JSON records of "reply" and "reference"')
    config_flags.add_split_flag(parser, "test")
    config_flags.add_limit_flag(parser)
    parser.add_argument("--output", metavar="FILE", help="also write the replies, as JSON Lines")
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    if args.generations:
        if overrides or args.limit or args.output:
            parser.error("--generations scores a file as it is, and takes no other flag")
        from glhg_jax.metrics.generations import generation_metrics, read_generations

        print(json.dumps(generation_metrics(read_generations(args.generations))))
        return
    from glhg_jax.devices import runtime
    from glhg_jax.studies import evaluation
    from glhg_jax.supporter import Supporter

    runtime.start()
    supporter = Supporter.load(args.workdir, overrides, cache=True)
    check_destinations({"--output": args.output}, config_flags.files_read(args, supporter.config))
    chosen = "data.source" in overrides
    examples = evaluation.examples_for(supporter, args.workdir, args.split, args.limit, any_corpus=chosen)
    metrics, rows = evaluation.evaluate(supporter, examples)
    runtime.report(metrics)
    if args.output:
        runtime.write_rows(args.output, rows)


if __name__ == "__main__":
    cli.run(main)
