"""Times the ready-made supporter's work beside its peers. Prints one JSON line per row.

    python benchmarks/supporter.py [--rows NAME ...] [--trained=HUB_NAME]

`chat_turn` draws 8 samples of 40 tokens, ten turns into a conversation whose earlier turns both sides have cached.
`adapter_epoch` trains a rank-8 adapter on four ESConv dialogues. Every measurement has a process to itself.
"""

import argparse
import json
import tempfile
from pathlib import Path

from harness import HERE, add_input_flags, run_python
from run import OURS, Commands, summary

from glhg_jax.config_flags import read_config
from glhg_jax.data.corpus import load_corpus
from glhg_jax.devices.precision import cpu_multiplies_bfloat16

_BACKBONE = read_config("supporter").model.backbone


def _write_corpus(source: str, folder: Path) -> None:
    """As chat messages, which every side can read."""
    for name, dialogues in load_corpus(source).items():
        long_enough = [dialogue for dialogue in dialogues if 26 <= len(dialogue.turns) <= 32][:4]
        records = (
            {"messages": [{"role": "user" if t.seeker else "assistant", "content": t.text} for t in dialogue.turns]}
            for dialogue in long_enough
        )
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))


def _commands(row: str, corpus: Path, trained: str) -> Commands:
    ours, peers = HERE / "supporter_ours.py", HERE / "supporter_peers.py"
    if row == "chat_turn":
        name, kinds, model = "ctranslate2", ["float32", "int8"], _BACKBONE
    else:
        name, kinds, model = "peft", ["float32", *["bfloat16"] * cpu_multiplies_bfloat16()], trained
    found: Commands = {OURS: [ours, row, corpus, model]}
    return found | {f"{name} {kind}": [peers, row, corpus, model, kind] for kind in kinds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", default=["chat_turn", "adapter_epoch"], metavar="NAME")
    parser.add_argument("--trained", default=_BACKBONE, metavar="HUB_NAME", help="the backbone of adapter_epoch")
    add_input_flags(parser)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        _write_corpus(args.source, corpus)
        for row in args.rows:
            sides = {side: run_python(command) for side, command in _commands(row, corpus, args.trained).items()}
            print(json.dumps(summary(row, sides)), flush=True)


if __name__ == "__main__":
    main()
