"""Talk to a trained model in the terminal."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from glhg_jax import care, cli, config_flags
from glhg_jax.base.errors import UserError, require
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.guard import flags

if TYPE_CHECKING:
    from glhg_jax.supporter import Reply, Supporter

_HELP = "Type /why for the reasons behind the last reply, /new to start again, and /quit or Ctrl-D to leave."


def _lines() -> Iterator[str]:
    if sys.stdin.isatty():
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  Gives input() line editing.
    with contextlib.suppress(EOFError):
        while (line := " ".join(input("you> " if sys.stdin.isatty() else "").split())) != "/quit":
            yield line.encode("utf-8", "replace").decode()


def _say(text: str) -> None:
    """Control characters could drive the terminal."""
    print("".join(character if character.isprintable() else " " for character in text), flush=True)


def _explain(reply: "Reply | None") -> None:
    if reply is None or not reply.candidates:
        _say("There is no reply from the model to explain.")
        return
    _say(f"intention: {reply.intention or 'none'}; problem type: {reply.problem_type or 'none'}")
    if reply.strategy:
        _say(f"strategy: {reply.strategy}")
    for candidate in sorted(reply.scored_candidates(), key=lambda candidate: -candidate["score"])[:5]:
        link = candidate["link"]
        _say(
            f"{candidate['score']:7.2f}  {candidate['text']}"
            + (f"  [{link['cause']} -> {link['effect']}]" if link else "")
        )


def converse(supporter: "Supporter", situation: str) -> None:
    turns: tuple[Turn, ...] = ()
    supporter, reply = supporter.for_one_person(), None
    for line in _lines():
        if line == "/why":
            _explain(reply)
        elif line == "/new":
            supporter, turns, situation, reply = supporter.for_one_person(), (), "", None
            _say(care.NOTICE)
        else:
            try:
                require(line, "the message is empty")
                reply = supporter.reply(Dialogue((*turns, Turn(line, True)), situation))
            except UserError as error:
                _say(f"Not sent: {error}.")
                continue
            turns = (*turns, Turn(line, True), Turn(reply.text, False))
            for paragraph in reply.text.split("\n\n"):
                _say(f"supporter> {paragraph}")


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg chat", description=__doc__)
    parser.add_argument(
        "--workdir", metavar="DIR", help="a run directory or an export; by default the ready-made supporter"
    )
    parser.add_argument("--situation", default="", metavar="TEXT", help="what the trouble is about, in a sentence")
    flags.add_guard_flags(parser)
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    _say(care.NOTICE)
    from glhg_jax.devices import runtime
    from glhg_jax.supporter import Supporter

    runtime.start()
    supporter = Supporter.load_for_chat(
        args.workdir, overrides, crisis_message=args.crisis_message, patterns_only=args.patterns_only
    )
    supporter.warm_up()
    _say(_HELP)
    converse(supporter, args.situation)


if __name__ == "__main__":
    cli.run(main)
