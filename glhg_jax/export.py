"""Write a run's best weights, config and tokenizer to a folder: for every command, or for transformers or PEFT."""

from collections.abc import Sequence

from glhg_jax import cli, config_flags


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg export", description=__doc__)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a run directory or an export")
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--float16", action="store_true", help="halve the weights' size, by rounding them")
    parser.add_argument("--format", default="glhg", choices=("glhg", "transformers", "peft"))
    parser.add_argument("--backbone-only", action="store_true", help="leave out what the format has no place for")
    parser.add_argument("--backbone", metavar="DIR", help="the checkpoint that it was trained from, if that has moved")
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    if args.format == "glhg" and (args.backbone or args.backbone_only):
        parser.error("--backbone and --backbone-only go with --format=transformers or --format=peft")
    from glhg_jax.devices import runtime
    from glhg_jax.store import bundle, for_pytorch

    runtime.start()
    if args.format == "glhg":
        bundle.export(args.workdir, args.output, overrides, float16=args.float16)
    else:
        options = {name: getattr(args, name) for name in ("backbone", "backbone_only", "float16")}
        for_pytorch.export(args.workdir, args.output, args.format, overrides, **options)


if __name__ == "__main__":
    cli.run(main)
