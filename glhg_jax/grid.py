"""Train and score GLHG, its ablations and its baselines, and print the paper's tables. Run it again to resume."""

import sys
from collections.abc import Sequence
from pathlib import Path

from glhg_jax import cli, config_flags
from glhg_jax.base.files import locate
from glhg_jax.studies.variants import VARIANTS, usual_variants


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg grid", description=__doc__)
    config_flags.add_config_flag(parser)
    parser.add_argument("--workdir", metavar="DIR", help="by default runs/<config name>-grid")
    parser.add_argument("--results", metavar="DIR", help="for what may be published; by default <workdir>/results")
    parser.add_argument("--variants", nargs="+", metavar="NAME", help=f"of {', '.join(VARIANTS.names)}")
    parser.add_argument("--seeds", nargs="+", default=[0], type=int, metavar="SEED", help="as in --seeds 0 1 2")
    parser.add_argument("--jobs", default=1, type=int, metavar="N", help="variants to train at once, on one host")
    config_flags.add_limit_flag(parser)
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    if "train.seed" in overrides:
        parser.error("a grid takes its seeds from --seeds")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    config = config_flags.read_config(args.config).updated(overrides)
    for name in args.variants or ():
        VARIANTS.check(name, "one of --variants")
    workdir = locate(args.workdir or Path("runs", f"{Path(args.config).stem}-grid"))
    results = locate(args.results or workdir / "results")
    from glhg_jax.data.corpus import corpus_for
    from glhg_jax.devices import runtime
    from glhg_jax.devices.processes import is_leader
    from glhg_jax.studies import jobs
    from glhg_jax.studies.evaluation import Examples
    from glhg_jax.studies.grid import Grid, stored_corpus

    if args.jobs > 1:
        jobs.share_the_device()
    runtime.start()
    corpus = corpus_for(config.data, stored_corpus(results))
    grid = Grid(config, Examples.of(corpus, "test", args.limit, config.data.stand_in_words), workdir / "runs", results)
    names = args.variants or usual_variants(config)
    if args.jobs > 1:
        waiting = dict.fromkeys(name for name, _ in grid.unfinished(names, args.seeds))
        jobs.run_each("glhg_jax.grid", {name: [*argv, "--jobs=1", "--variants", name] for name in waiting}, args.jobs)
    grid.train(names, args.seeds)
    if is_leader():
        sys.stdout.write(grid.write_tables())


if __name__ == "__main__":
    cli.run(main)
