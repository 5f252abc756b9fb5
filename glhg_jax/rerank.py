"""Choose one reply from each N-best list of a file, which any system may have written."""

from collections.abc import Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations
from glhg_jax.config import Config
from glhg_jax.devices import runtime
from glhg_jax.selection.nbest import read_nbest, rerank
from glhg_jax.selection.selector import Selector


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg rerank", description=__doc__)
    parser.add_argument("--input", required=True, metavar="FILE", help='JSON records with "history" and "candidates"')
    parser.add_argument("--output", metavar="FILE", help="by default the rows go to stdout")
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    check_destinations({"--output": args.output}, [args.input, *args.extension])
    if not all(key.startswith("select.") for key in overrides):
        parser.error("only --config.select settings apply to rerank")
    method = "kernel" if overrides.get("select.reranker") else "direct"
    config = Config().updated({"select.method": method} | overrides).select
    lists = read_nbest(args.input)
    runtime.use_compilation_cache()
    runtime.write_rows(args.output, rerank(lists, Selector(config)))


if __name__ == "__main__":
    cli.run(main)
