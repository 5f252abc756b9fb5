"""Write the supporter's next reply to each dialogue of a file, one JSON line each."""

from collections.abc import Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.destinations import check_destinations
from glhg_jax.data.dialogue import Dialogue, history_fields
from glhg_jax.data.layouts import Naming
from glhg_jax.data.readers import dialogue_files, read_dialogues


def _place(dialogue: Dialogue) -> dict[str, object]:
    """That of a record which `glhg examples` wrote, so that its reply can be scored."""
    place = {name: dialogue.extras.get(name) for name in ("sample_id", "turn")}
    return {} if None in place.values() else place | ({"split": dialogue.split} if dialogue.split else {})


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg generate", description=__doc__)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a run directory or an export")
    parser.add_argument("--input", required=True, metavar="FILE", help="dialogues, in any layout of docs/data.md")
    parser.add_argument("--output", metavar="FILE", help="by default the replies go to stdout")
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    check_destinations({"--output": args.output}, dialogue_files(args.input))
    from glhg_jax.devices import runtime
    from glhg_jax.store.saved import read_manifest
    from glhg_jax.supporter import Supporter

    runtime.start()
    # The input need not have all the columns that the training corpus had.
    naming = Naming.of(read_manifest(args.workdir, overrides).config.data, strict="data.columns" in overrides)
    dialogues = read_dialogues(args.input, naming)
    supporter = Supporter.load(args.workdir, overrides, cache=True)
    check_destinations({"--output": args.output}, config_flags.files_read(args, supporter.config))
    replies = supporter.reply_many(dialogues)
    histories = (history_fields(dialogue.turns) | _place(dialogue) for dialogue in dialogues)
    runtime.write_rows(
        args.output, [reply.as_row() | history for reply, history in zip(replies, histories, strict=True)]
    )


if __name__ == "__main__":
    cli.run(main)
