"""Compare runs or files of outputs, with paired bootstrap intervals. Differences are from the first."""

import json
from collections.abc import Sequence

from glhg_jax import cli
from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.files import write_bytes


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg compare", description=__doc__)
    parser.add_argument("systems", nargs="+", metavar="SYSTEM", help="a run directory, or a file of outputs")
    parser.add_argument("--html", metavar="FILE", help="also write a report")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    args = parser.parse_intermixed_args(argv)
    if len(args.systems) < 2:
        parser.error("name at least two systems")
    check_destinations({"--html": args.html}, args.systems)
    from glhg_jax.metrics import intervals, report
    from glhg_jax.metrics.systems import read_systems

    systems = read_systems(args.systems)
    estimates = intervals.compare(systems)
    if args.html:
        write_bytes(args.html, report.as_html(systems, estimates).encode("utf-8", "replace"), private=True)
    named = {
        s.name: {name: e._asdict() for name, e in found.items()} for s, found in zip(systems, estimates, strict=True)
    }
    print(json.dumps(named) if args.json else report.as_text(systems, estimates))


if __name__ == "__main__":
    cli.run(main)
