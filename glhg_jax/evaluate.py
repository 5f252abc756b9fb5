"""Print the paper's metrics for a trained model, or for any system's outputs."""

import argparse
import json
from collections.abc import Mapping, Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.files import json_lines, write_bytes
from glhg_jax.config import Config
from glhg_jax.metrics.text import Splitter, words


def _splitter(tokenizer: str | None) -> Splitter:
    from glhg_jax.metrics.word_pieces import word_pieces

    return word_pieces(tokenizer) if tokenizer else words


def _score_outputs(args: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    from glhg_jax.metrics.generations import all_metrics, parse_generations
    from glhg_jax.metrics.outputs import read_outputs
    from glhg_jax.metrics.references import References

    config = Config().updated(overrides)
    inputs = [args.generations, args.references, *config_flags.files_read(args, config)]
    check_destinations({"--output": args.output}, inputs)
    split = _splitter(args.tokenizer)
    records = read_outputs(args.generations, References(config.data, args.split), args.references)
    print(json.dumps(all_metrics(parse_generations(records), split)))
    if args.output:
        write_bytes(args.output, json_lines(record for _, record in records), private=True)


def _score_model(args: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    from glhg_jax.devices import runtime
    from glhg_jax.studies import evaluation
    from glhg_jax.supporter import Supporter

    runtime.start()
    supporter, split = Supporter.load(args.workdir, overrides, cache=True), _splitter(args.tokenizer)
    check_destinations({"--output": args.output}, config_flags.files_read(args, supporter.config))
    chosen = "data.source" in overrides
    examples = evaluation.examples_for(supporter, args.workdir, args.split, args.limit, any_corpus=chosen)
    metrics, rows = evaluation.evaluate(supporter, examples, split)
    runtime.report(metrics)
    if args.output:
        runtime.write_rows(args.output, rows)


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg evaluate", description=__doc__)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--workdir", metavar="DIR", help="a run directory or an export")
    subject.add_argument("--generations", metavar="FILE", help="replies as JSON, a table or text, or a result folder")
    parser.add_argument("--references", metavar="FILE", help="for generations that lack them")
    parser.add_argument("--tokenizer", metavar="DIR", help="score this model's word pieces in place of words")
    config_flags.add_split_flag(parser, "test")
    config_flags.add_limit_flag(parser)
    parser.add_argument("--output", metavar="FILE", help="also write the replies and references, as JSON Lines")
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    if args.workdir is not None:
        if args.references:
            parser.error("--references goes with --generations; a model is scored on its corpus")
        _score_model(args, overrides)
    elif args.limit or not all(key.startswith("data.") for key in overrides):
        parser.error("--generations scores replies as they are, and takes no --limit and only data.* settings")
    else:
        _score_outputs(args, overrides)


if __name__ == "__main__":
    cli.run(main)
