import json
import random

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.config import DataConfig
from glhg_jax.data.common_words import CommonWords
from glhg_jax.data.corpus import corpus_digest, corpus_for, load_corpus, local_files
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.data.readers import read_dialogues
from glhg_jax.data.splits import fingerprint, shuffled_split
from glhg_jax.studies.evaluation import Examples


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


@pytest.fixture
def _uncached(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)  # As on macOS.


def shuffled(count):
    order, held_out = list(range(count)), int(0.15 * count)
    random.Random(13).shuffle(order)
    return {"validation": order[:held_out], "test": order[held_out : 2 * held_out], "train": order[2 * held_out :]}


def test_esconvs_split_survives_the_builder_whole_and_in_order(tmp_path):
    source = write(tmp_path / "all.json", range(1300), survey_score=lambda _: 5)
    for _ in ("prepared", "cached"):
        assert numbers_of(load_corpus(source)) == shuffled(1300)


@pytest.mark.usefixtures("_uncached")
def test_copies_stay_together_and_a_new_dialogue_moves_no_other(tmp_path):
    before = numbers_of(load_corpus(write(tmp_path / "a.json", range(200))))
    after = numbers_of(load_corpus(write(tmp_path / "b.json", [200, *range(200), *range(200)])))
    assert {split: set(numbers) - {200} for split, numbers in after.items()} == {s: set(n) for s, n in before.items()}
    assert all(15 < len(before[split]) < 45 for split in ("validation", "test"))


@pytest.mark.usefixtures("_uncached")
def test_an_earlier_run_keeps_its_shuffled_split(tmp_path):
    data = DataConfig(source=write(tmp_path / "a.json", range(40)))
    digest = corpus_digest(shuffled_split(read_dialogues(data.source)))
    assert numbers_of(corpus_for(data, digest)) == shuffled(40) != numbers_of(corpus_for(data))


@pytest.mark.usefixtures("_uncached")
def test_dialogues_that_a_model_has_seen_are_not_scored(tmp_path):
    corpus = load_corpus(write(tmp_path / "a.json", range(40)))
    points = Examples.of(corpus, "test", 0, 0, {fingerprint(corpus["test"][0])}).points
    assert [point.dialogue for point in points] == corpus["test"][1:]


def test_only_words_of_many_dialogues_are_common():
    texts = [f"call Maria on 5550123, day {n}" for n in range(6)] + ["secret day"] * 9
    common = CommonWords([Dialogue((Turn(text, True),)) for text in texts])
    assert [word for word in ("call", "day", "maria", "5550123", "secret") if common.cover(word)] == ["call", "day"]


@pytest.mark.usefixtures("_uncached")
def test_a_folder_of_dialogues_is_split_as_one_file(tmp_path):
    (folder := tmp_path / "chats").mkdir()
    for number in range(12):
        write(folder / f"{number}.json", [number])
    (folder / "README.txt").write_text("About these")
    assert load_corpus(str(folder)) == load_corpus(write(tmp_path / "a.json", range(12)))
    assert len(local_files(str(folder))) == 12
    write(folder / "my_train.json", [1])
    with pytest.raises(UserError, match=r"name my_train\.json and the others"):
        load_corpus(str(folder))


def test_the_cache_follows_the_users_names(tmp_path):
    (tmp_path / "a.csv").write_text("conv,who,text\n" + "".join(f"{n},A,{n} a\n{n},B,b\n" for n in range(3)))
    for seekers, supporters in ("AB", "BA"):
        columns = "dialogue_id=Conv, speaker=Who"
        data = DataConfig(source=str(tmp_path / "a.csv"), columns=columns, seekers=seekers, supporters=supporters)
        assert corpus_for(data)["test"][0].turns[0].seeker == (seekers == "A")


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
    for name in ("empty", "part"):
        (tmp_path / name).mkdir()
    write(tmp_path / "part" / "test.json", [1])
    (tmp_path / "long.csv").write_text("dialogue_id,speaker,text\n" + "1,seeker,a\n" * 5001)
    for source, message in [
        (str(tmp_path / "nowhere"), "no such file or folder"),
        (str(tmp_path / "empty"), "holds no file of dialogues"),
        (str(tmp_path / "part"), "has no train split"),
        (str(tmp_path / "long.csv"), "dialogue 1: has over 5,000 turns"),
        (write(tmp_path / "two.json", range(2)), "need at least 3"),
        (
            write(tmp_path / "some.json", range(3), split=["train", "", "test"].__getitem__),
            'dialogue 2: lacks the "split"',
        ),
        (write(tmp_path / "same.json", range(3), split=lambda _: "train"), 'no dialogue has the "split" validation'),
    ]:
        with pytest.raises(UserError, match=message):
            load_corpus(source)
