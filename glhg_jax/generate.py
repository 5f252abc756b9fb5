"""Write the supporter's next reply to each dialogue of a file, one JSON line each."""

from collections.abc import Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations
from glhg_jax.data.dialogue import history_fields
from glhg_jax.data.readers import read_dialogues


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg generate", description=__doc__)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a run directory or an export")
    parser.add_argument("--input", required=True, metavar="FILE", help="dialogues, in any layout of docs/data.md")
    parser.add_argument("--output", metavar="FILE", help="by default the replies go to stdout")
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    check_destinations({"--output": args.output}, [args.input])
    dialogues = read_dialogues(args.input)
    from glhg_jax.devices import runtime
    from glhg_jax.supporter import Supporter

    runtime.start()
    supporter = Supporter.load(args.workdir, overrides, cache=True)
    check_destinations({"--output": args.output}, config_flags.files_read(args, supporter.config))
    replies = supporter.reply_many(dialogues)
    histories = (history_fields(dialogue.turns) for dialogue in dialogues)
    runtime.write_rows(
        args.output, [reply.as_row() | history for reply, history in zip(replies, histories, strict=True)]
    )


if __name__ == "__main__":
    cli.run(main)
