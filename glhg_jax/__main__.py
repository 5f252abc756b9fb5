"""The `glhg` command: `glhg train ...` is `python -m glhg_jax.train ...`."""

import importlib
from collections.abc import Sequence

from glhg_jax import cli

_VERBS = (
    *("train", "evaluate", "generate", "chat", "serve", "export"),
    *("examples", "compare", "analyse", "grid", "sweep", "human", "rerank"),
)
_PACKAGES = ("intentions", "causality", "guard")


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg", description="GLHG for emotional support conversation. Try: glhg VERB --help")
    parser.add_argument("verb", choices=_VERBS + _PACKAGES)
    verb = parser.parse_args(argv[:1]).verb
    importlib.import_module(f"glhg_jax.{verb}.__main__" if verb in _PACKAGES else f"glhg_jax.{verb}").main(argv[1:])


def console() -> None:
    cli.run(main)


if __name__ == "__main__":
    console()
