"""Human A/B evaluation: export a blind rating sheet, and report on the filled-in copies."""

import argparse
import json
from collections.abc import Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.errors import require
from glhg_jax.config import Config


def _export(args: argparse.Namespace, config: Config) -> None:
    from glhg_jax.metrics import rating_sheet
    from glhg_jax.metrics.systems import read_systems

    require(args.items > 0, "--items must be at least 1")
    inputs = [*args.systems, *config_flags.files_read(args, config)]
    check_destinations({"--sheet": args.sheet, "--key": args.key}, inputs)
    rating_sheet.check_new(args.sheet, args.key)
    systems = read_systems(args.systems, config.data)
    items = rating_sheet.export_sheet(systems, args.sheet, args.key, args.criteria, args.items, args.seed)
    print(json.dumps({"sheet": args.sheet, "key": args.key, "items": items}))


def _report(args: argparse.Namespace) -> None:
    from glhg_jax.metrics import human

    ratings = human.read_ratings(args.sheets, args.key)
    print(json.dumps(ratings) if args.json else human.as_text(ratings))


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg human", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    export = verbs.add_parser("export", help="write a sheet for the raters, and a key to keep from them")
    export.epilog = "For result folders, name the corpus with --config.data.source=SOURCE."
    export.add_argument("systems", nargs=2, metavar="SYSTEM", help="a run, a result folder or a file of outputs")
    export.add_argument("--sheet", required=True, metavar="FILE", help=".xlsx or .csv")
    export.add_argument("--criteria", default="support", choices=("support", "coherency"))
    export.add_argument("--items", default=128, type=int, metavar="N")
    export.add_argument("--seed", type=int, help="repeats a sheet; by default each has a new one, stored in its key")
    report = verbs.add_parser("report", help="win, lose, tie and a sign test")
    report.add_argument("sheets", nargs="+", metavar="SHEET", help="one filled-in copy a rater")
    report.add_argument("--json", action="store_true", help="print JSON in place of the table")
    for verb in (export, report):
        verb.add_argument("--key", required=True, metavar="FILE", help="says which side is which system")
    args, overrides = config_flags.parse(parser, argv)
    if unused := [key for key in overrides if args.verb == "report" or not key.startswith("data.")]:
        parser.error(f"--config.{unused[0]} has no effect on `human {args.verb}`")
    if args.verb == "export":
        _export(args, Config().updated(overrides))
    else:
        _report(args)


if __name__ == "__main__":
    cli.run(main)
