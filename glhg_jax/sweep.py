"""Score a trained model under several decoding and selection settings, and print a table of them."""

import re
import sys
from collections.abc import Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.errors import require
from glhg_jax.base.files import locate
from glhg_jax.config import TABLE_MODES

_USUAL = [
    "sample:decode.method=sample,select.method=best",
    "consensus:decode.method=sample,select.method=consensus",
    "beam:decode.method=beam,select.method=best",
]
_SPECIFIC = ["specific:decode.method=sample,select.method=specific"]
_CAUSAL = [f"{mode}:decode.method=beam,select.method={mode}" for mode in TABLE_MODES]


def _parse(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    settings: dict[str, dict[str, str]] = {}
    for text in texts:
        name, _, changes = text.partition(":")
        pairs = [change.partition("=") for change in changes.split(",") if change.strip()]
        require(
            re.fullmatch(r"\w[\w.+-]*", name) and all(equals for _, equals, _ in pairs),
            f'"{text}" is not NAME:KEY=VALUE,KEY=VALUE, as in cool:decode.temperature=0.5',
        )
        require(name.lower() not in map(str.lower, settings), f'two settings are named "{name}"')
        settings[name] = {key.strip(): value.strip() for key, _, value in pairs}
    return settings


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg sweep", description=__doc__)
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="NAME:KEY=VALUE,...",
        help="by default sampling, consensus, beam search, specific and, with --reranker, the causal modes",
    )
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a run directory or an export")
    parser.add_argument("--output", required=True, metavar="DIR", help="for each setting's replies, and the candidates")
    parser.add_argument("--results", metavar="DIR", help="for what may be published; by default <output>/results")
    config_flags.add_split_flag(parser, "validation")
    config_flags.add_limit_flag(parser)
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    settings = _parse(args.settings)
    from glhg_jax.devices import runtime
    from glhg_jax.devices.processes import is_leader
    from glhg_jax.studies import evaluation
    from glhg_jax.studies.sweep import Sweep
    from glhg_jax.supporter import Supporter

    runtime.start()
    supporter = Supporter.load(args.workdir, overrides, cache=True)
    chosen = "data.source" in overrides
    examples = evaluation.examples_for(supporter, args.workdir, args.split, args.limit, any_corpus=chosen)
    folder = locate(args.output)
    sweep = Sweep(supporter, examples, folder, locate(args.results or folder / "results"))
    possible = _SPECIFIC * (supporter.selector.stock is not None) + _CAUSAL * bool(supporter.config.select.reranker)
    settings = settings or _parse(_USUAL + possible)
    outputs = {f'the setting "{name}"': folder / f"{name}.jsonl" for name in settings}
    check_destinations(outputs, config_flags.files_read(args, supporter.config))
    text = sweep.run(settings)
    if is_leader():
        sys.stdout.write(text)


if __name__ == "__main__":
    cli.run(main)
