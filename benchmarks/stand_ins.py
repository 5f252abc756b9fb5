"""A GLHG with random weights, and a corpus of random words, for benchmarks that download nothing."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import tokenizers
from etils import epath
from flax.traverse_util import flatten_dict
from harness import STEP_SETTINGS
from shapes import END_BIAS, SHAPE, SMALL, VOCABULARY

from glhg_jax.base.files import json_lines
from glhg_jax.config import Config
from glhg_jax.data.tokenizer import Tokenizer
from glhg_jax.model.generator import initial_params
from glhg_jax.pretrained import bart
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.saved import write_export

_DIALOGUES = {"train": 6, "valid": 3, "test": 6} if SMALL else {"train": 910, "valid": 195, "test": 195}
_PROBLEMS = tuple(f"problem {letter}" for letter in "abcdefghijkl"[: 3 if SMALL else None])
_TURNS = 28


def word_tokenizer() -> Tokenizer:
    names = ["<pad>", "<s>", "</s>", "<unk>", *(f"w{index}" for index in range(4, VOCABULARY))]
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({name: n for n, name in enumerate(names)}, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return Tokenizer.from_backend(backend, "bytes", VOCABULARY)


def write_corpus(folder: Path) -> None:
    """About ESConv's numbers of dialogues, turns and tokens. Words follow Zipf's law."""
    random = np.random.default_rng(0)

    def text(mean: int) -> str:
        return " ".join(
            f"w{4 + rank % (VOCABULARY - 4)}" for rank in random.zipf(1.3, 1 + int(random.gamma(2, mean / 2)))
        )

    def dialogues(count: int) -> Iterator[dict[str, object]]:
        for number in range(count):
            seeker = ({"speaker": "usr", "text": text(18), "intention": text(3)} for _ in range(_TURNS // 2))
            turns = [turn for said in seeker for turn in (said, {"speaker": "sys", "text": text(20)})]
            yield {"situation": text(25), "problem_type": _PROBLEMS[number % len(_PROBLEMS)], "dialog": turns}

    folder.mkdir()
    for split, count in _DIALOGUES.items():
        (folder / f"{split}.jsonl").write_bytes(json_lines(dialogues(count)))


def write_model(folder: Path, tokenizer: Tokenizer) -> None:
    """An export, drawn on the host, so that every device starts from the same weights."""
    config = Config().updated(STEP_SETTINGS | {"intentions.missing": "skip"})
    manifest, random = Manifest(config, bart.architecture(SHAPE, ""), tokenizer, _PROBLEMS), np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: initial_params(manifest.model(), jax.random.key(0)))
    arrays = {
        path: path.endswith("scale") + 0.02 * random.standard_normal(leaf.shape, np.float32)
        for path, leaf in flatten_dict(shapes, sep="/").items()
    }
    arrays["backbone/logits_bias"][tokenizer.end] = END_BIAS
    folder.mkdir()
    write_export(epath.Path(folder), manifest, arrays)
