"""Times each command from process start, cold and warm, on a small corpus, on ESConv and on ten times ESConv.

    python benchmarks/commands.py [--sizes small 1 10] [--reranker=DIR]

The models are tiny, so that what grows is everything around them. A cold run has an empty cache. Ten times ESConv is
ten copies whose turns are numbered, so that no cache can answer for a copy.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import add_input_flags, run_python

from glhg_jax.base.files import json_lines
from glhg_jax.data.corpus import all_dialogues
from glhg_jax.intentions.comet import PROBES

TINY = ["--config.scratch.width=32", "--config.scratch.encoder_layers=1", "--config.scratch.decoder_layers=1"]


def write_corpus(source: str, copies: int, path: Path) -> None:
    dialogues = all_dialogues(source)
    records = (
        {
            "situation": dialogue.situation,
            "problem_type": dialogue.problem_type,
            "dialog": [{"speaker": "usr" if t.seeker else "sys", "text": f"{t.text} {copy}"} for t in dialogue.turns],
        }
        for copy in range(copies)
        for dialogue in dialogues
    )
    path.write_bytes(json_lines(records))


def tiny_intention_model(folder: Path) -> Path:
    """It is trained on the probe events that `Comet.load` checks, so that it is not refused."""
    rows = [f"{event}\txIntent\t{answer}\n" for event, answer in [*PROBES.items(), ("PersonX waits", "to see")]]
    (folder / "tuples.tsv").write_text("".join(rows))
    settings = ["model.backbone=scratch", "train.steps=150", "train.batch_size=8", "train.learning_rate=1e-2"]
    flags = [*TINY, *(f"--config.{setting}" for setting in [*settings, "train.validate_every=150"])]
    run_python(
        ["-m", "glhg_jax.intentions", "train", f"--tuples={folder}/tuples.tsv", f"--workdir={folder}/comet", *flags]
    )
    return folder / "comet"


def commands(corpus: Path, folder: Path, comet: Path, reranker: str) -> Iterator[tuple[str, list[str]]]:
    run, out = f"--workdir={folder}/run", f"--output={folder}/out.jsonl"
    yield "prepare", ["-c", f"from glhg_jax.data.corpus import load_corpus; load_corpus({str(corpus)!r})"]
    settings = [f"data.source={corpus}", "train.steps=100", "train.eval_examples=32", "train.test=false"]
    yield "train", ["-m", "glhg_jax.train", "--config=demo", run, *TINY, *(f"--config.{s}" for s in settings)]
    yield "evaluate", ["-m", "glhg_jax.evaluate", run]
    yield "generate", ["-m", "glhg_jax.generate", run, f"--input={corpus}", out, "--config.decode.samples=2"]
    yield (
        "annotate",
        ["-m", "glhg_jax.intentions", "annotate", f"--model={comet}", f"--source={corpus}", f"--output={folder}/table"],
    )
    selector = [f"--reranker={reranker}", "--select=embedding"] if reranker else ["--select=consensus"]
    yield "rerank", ["-m", "glhg_jax.rerank", f"--input={folder}/out.jsonl", *selector]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["small", "1", "10"], help="copies of the corpus, or small")
    parser.add_argument("--reranker", default="", help="by default `rerank` selects by consensus")
    add_input_flags(parser)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        comet, corpus, cache = tiny_intention_model(folder), folder / "corpus.jsonl", folder / "cache"
        for size in args.sizes:
            write_corpus("sample" if size == "small" else args.source, 1 if size == "small" else int(size), corpus)
            for command, arguments in commands(corpus, folder, comet, args.reranker):
                shutil.rmtree(cache, ignore_errors=True)
                row: dict[str, object] = {"name": command, "size": size}
                for state in ("cold", "warm"):
                    if command == "train":
                        shutil.rmtree(folder / "run", ignore_errors=True)
                    finished = run_python(arguments, {"GLHG_CACHE": str(cache)})
                    row |= {f"{state}_s": finished.seconds, f"{state}_peak_gb": finished.peak_gb}
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
