"""Write a run's best weights, config and tokenizer to a folder that every command takes in its place."""

from collections.abc import Sequence

from glhg_jax import cli, config_flags


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg export", description=__doc__)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a run directory or an export")
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--float16", action="store_true", help="halve the weights' size, by rounding them")
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    from glhg_jax.devices import runtime
    from glhg_jax.store import bundle

    runtime.start()
    bundle.export(args.workdir, args.output, overrides, float16=args.float16)


if __name__ == "__main__":
    cli.run(main)
