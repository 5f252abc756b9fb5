"""Config files, extensions and `--config.a.b=value` flags. ConfigDict goes no further than this module."""

import argparse
import runpy
import traceback
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.cli import Parser
from glhg_jax.config import Config, flatten
from glhg_jax.data.corpus import local_files
from glhg_jax.data.dialogue import SPLITS

_PREFIX = "--config."


def default_config() -> ConfigDict:
    """The paper's settings, for a config file to change."""
    return ConfigDict(Config().nested(), type_safe=False)


def read_config(path: str) -> Config:
    """Runs a Python file, or the built-in config of that name, and takes what its `get_config()` returns."""
    # An installed package holds the configs; a checkout keeps them at its root.
    folder = next(filter(Path.is_dir, (parent / "configs" for parent in Path(__file__).parents[:2])))
    built_in = {file.stem: file for file in sorted(folder.glob("*.py"))}
    file = Path(path) if Path(path).is_file() else built_in.get(path)
    require(file, f"{path}: no such config file; the built-in ones are {', '.join(built_in)}")
    try:
        settings = runpy.run_path(str(file))["get_config"]().to_dict()
    except Exception as error:
        raise UserError(f"{path}: get_config() failed with {type(error).__name__}: {first_line(error)}") from error
    return Config().updated(flatten(settings))


def load_extension(path: str) -> None:
    """Runs a user's Python file, for what it registers."""
    file = Path(path).expanduser()
    require(file.is_file(), f"{path}: no such extension file")
    try:
        runpy.run_path(str(file))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{where}: {type(error).__name__}: {first_line(error)}") from error


def add_config_flag(parser: Parser) -> None:
    parser.add_argument("--config", required=True, metavar="FILE", help="a config file, or the name of a built-in one")


def add_split_flag(parser: Parser, default: str) -> None:
    parser.add_argument(
        "--split", default=default, choices=SPLITS, type=lambda name: "validation" if name == "valid" else name
    )


def add_limit_flag(parser: Parser) -> None:
    parser.add_argument("--limit", default=0, type=int, metavar="N", help="score a fixed sample of N examples")


def add_selection_flags(parser: Parser) -> None:
    parser.add_argument("--select", dest="select.method", metavar="METHOD", help="how to pick among the candidates")
    parser.add_argument("--reranker", dest="select.reranker", metavar="DIR", help="the output of `causality build`")


def files_read(args: argparse.Namespace, config: Config) -> list[str | Path]:
    """What a command must not overwrite: its extensions, and what its settings name."""
    return [*args.extension, *config.paths(), *local_files(config.data.source)]


def parse(parser: Parser, argv: Sequence[str]) -> tuple[argparse.Namespace, dict[str, str]]:
    """A command's own flags, and its config overrides by dotted key."""
    parser.epilog = "Change a setting with --config.SECTION.NAME=VALUE; docs/configuration.md lists them."
    parser.epilog += " Load your own models and selectors with --extension=FILE; see docs/extending.md."
    loader = Parser(add_help=False)
    loader.add_argument("--extension", action="append", default=[])
    extensions, rest = loader.parse_known_args(argv)
    own, overrides, words = [], {}, iter(rest)
    for word in words:
        if not word.startswith(_PREFIX):
            own.append(word)
            continue
        key, equals, value = word.removeprefix(_PREFIX).partition("=")
        overrides[key] = value if equals else next(words, "--")
        require(equals or not overrides[key].startswith("--"), f"{word} needs a value, as in {word}=VALUE")
    args = parser.parse_args(own, extensions)
    for path in extensions.extension:
        load_extension(path)
    return args, overrides | {key: value for key, value in vars(args).items() if "." in key and value is not None}
