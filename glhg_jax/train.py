"""Train a model, then write its test replies and metrics. Run it again to resume."""

from collections.abc import Sequence
from pathlib import Path

from glhg_jax import cli, config_flags


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg train", description=__doc__)
    config_flags.add_config_flag(parser)
    parser.add_argument("--workdir", metavar="DIR", help="the run directory; by default runs/<config name>")
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    config = config_flags.read_config(args.config).updated(overrides)
    from glhg_jax.devices import runtime
    from glhg_jax.studies import experiment

    runtime.start()
    if metrics := experiment.run_experiment(config, args.workdir or Path("runs", Path(args.config).stem)):
        runtime.report(metrics)


if __name__ == "__main__":
    cli.run(main)
