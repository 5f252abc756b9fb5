"""The guard's flags, for the commands that talk to people."""

from glhg_jax.base.errors import require
from glhg_jax.cli import Parser


def _not_empty(text: str) -> str:
    require(text.strip(), "--crisis-message must not be empty")
    return text


def add_guard_flags(parser: Parser) -> None:
    parser.add_argument(
        "--crisis-message", type=_not_empty, metavar="TEXT", help="replaces every fixed answer to a sign of danger"
    )
    parser.add_argument(
        "--patterns-only", action="store_true", help="run without the crisis detector, and miss far more danger"
    )
