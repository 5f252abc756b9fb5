"""Write the examples of a split, one JSON line each, for any outside model to answer."""

import sys
from collections.abc import Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.errors import require
from glhg_jax.base.files import json_lines, write_bytes
from glhg_jax.config import Config
from glhg_jax.data.corpus import corpus_for
from glhg_jax.data.dialogue import Turn, fixed_sample, targets
from glhg_jax.metrics.references import known_of, newest_turns


def _messages(turns: Sequence[Turn]) -> list[dict[str, str]]:
    return [{"role": "user" if turn.seeker else "assistant", "content": turn.text} for turn in turns]


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg examples", description=__doc__)
    parser.add_argument("--config", metavar="FILE", help="a config file or a built-in one, for its corpus")
    config_flags.add_split_flag(parser, "test")
    config_flags.add_limit_flag(parser)
    parser.add_argument("--turns", default=128, type=int, metavar="N", help="keep each context's newest N turns")
    parser.add_argument("--output", metavar="FILE", help="by default the examples go to stdout")
    args, overrides = config_flags.parse(parser, argv)
    require(args.turns > 0, "--turns must be at least 1")
    config = (config_flags.read_config(args.config) if args.config else Config()).updated(overrides)
    check_destinations({"--output": args.output}, [args.config, *config_flags.files_read(args, config)])
    dialogues = corpus_for(config.data)[args.split]
    points = fixed_sample(targets(dialogues, 0), args.limit)
    require(points, f"the {args.split} split has no supporter turn to answer")
    lines = json_lines(
        {"split": args.split} | known | {"messages": _messages(newest_turns(point, args.turns))}
        for point, known in zip(points, known_of(dialogues, points), strict=True)
    )
    if args.output:
        write_bytes(args.output, lines, private=True)
    else:
        sys.stdout.buffer.write(lines)


if __name__ == "__main__":
    cli.run(main)
