import json
import random

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.data.corpus import corpus_digest, load_corpus
from glhg_jax.data.readers import read_dialogues


def write(path, numbers, **fields):
    records = [{"dialog": [{"speaker": "usr", "text": f"{n} é"}, {"speaker": "sys", "text": ""}]} for n in numbers]
    path.write_text(
        "".join(
            json.dumps(r | {k: v(n) for k, v in fields.items()}) + "\n" for n, r in zip(numbers, records, strict=True)
        )
    )
    return str(path)


def numbers_of(corpus):
    return {split: [int(d.turns[0].text.split()[0]) for d in dialogues] for split, dialogues in corpus.items()}


def test_the_standard_split_survives_the_builder_whole_and_in_order(tmp_path):
    order = list(range(400))
    source = write(tmp_path / "all.json", order)
    random.Random(13).shuffle(order)
    for _ in ("prepared", "cached"):
        assert numbers_of(load_corpus(source)) == {
            "validation": order[:60],
            "test": order[60:120],
            "train": order[120:],
        }


def test_the_cache_follows_content_and_the_digest_ignores_layout(tmp_path, monkeypatch):
    names = ["Train", "dev", "test"]
    for number, name in enumerate(names):
        write(tmp_path / f"{name}.jsonl", [number])
    folder = load_corpus(str(tmp_path))
    assert folder["train"] == read_dialogues(tmp_path / "Train.jsonl")
    assert corpus_digest(load_corpus(write(tmp_path / "one.json", range(3), split=names.__getitem__))) == corpus_digest(
        folder
    )
    write(tmp_path / "test.jsonl", [9])
    changed = load_corpus(str(tmp_path))
    assert numbers_of(changed)["test"] == [9]
    assert corpus_digest(changed) != corpus_digest(folder)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)  # As on macOS.
    assert load_corpus(str(tmp_path)) == changed


def test_mistakes(tmp_path):
    for source, message in [
        (str(tmp_path / "nowhere"), "no such file or folder"),
        (str(tmp_path), "has no train split"),
        (write(tmp_path / "two.json", range(2)), "need at least 3"),
        (
            write(tmp_path / "some.json", range(3), split=["train", "", "test"].__getitem__),
            'dialogue 2: lacks the "split"',
        ),
        (write(tmp_path / "same.json", range(3), split=lambda _: "train"), 'no dialogue has the "split" validation'),
    ]:
        with pytest.raises(UserError, match=message):
            load_corpus(source)
