"""Say which system is better on what, with paired bootstrap intervals. Differences are from the first."""

import json
from collections.abc import Sequence
from typing import Any

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.files import write_bytes
from glhg_jax.config import Config


class _Parser(cli.Parser):
    def parse_args(self, *args: Any, **kwargs: Any) -> Any:
        """Flags may stand between the systems."""
        return self.parse_intermixed_args(*args, **kwargs)


def main(argv: Sequence[str]) -> None:
    parser = _Parser(prog="glhg compare", description=__doc__)
    parser.add_argument("systems", nargs="+", metavar="SYSTEM", help="a run, a result folder or a file of outputs")
    parser.add_argument("--names", nargs="+", metavar="NAME", help="what to call the systems, in their order")
    parser.add_argument("--html", metavar="FILE", help="also write a report")
    parser.add_argument("--samples", type=int, metavar="N", help="examples in the report (500, or half if fewer)")
    parser.add_argument("--latex", metavar="FILE", help="also write the tables as LaTeX")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    args, overrides = config_flags.parse(parser, argv)
    if len(args.systems) < 2:
        parser.error("name at least two systems")
    if args.names and not len(args.systems) == len(args.names) == len(set(args.names)):
        parser.error(f"--names needs {len(args.systems)} different names, one for each system")
    if args.samples is not None and (args.samples < 0 or not args.html):
        parser.error("--samples must be at least 0, and needs --html")
    if unused := [key for key in overrides if not key.startswith("data.")]:
        parser.error(f"--config.{unused[0]} has no effect here: only --config.data settings do")
    config = Config().updated(overrides)
    inputs = [*args.systems, *config_flags.files_read(args, config)]
    check_destinations({"--html": args.html, "--latex": args.latex}, inputs)
    from glhg_jax.metrics import latex, page, report
    from glhg_jax.metrics.comparison import Comparison
    from glhg_jax.metrics.systems import read_systems

    comparison = Comparison(read_systems(args.systems, config.data), args.names)
    named = list(zip(comparison.names, comparison.estimates, strict=True))
    if args.html:
        write_bytes(args.html, page.as_html(comparison, args.samples).encode("utf-8", "replace"), private=True)
    if args.latex:
        write_bytes(args.latex, latex.as_latex(comparison).encode("utf-8", "replace"))
    record = {system: {name: estimate._asdict() for name, estimate in found.items()} for system, found in named}
    print(json.dumps(record) if args.json else report.as_text(comparison))


if __name__ == "__main__":
    cli.run(main)
