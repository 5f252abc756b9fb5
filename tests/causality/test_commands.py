"""`causality build` and `evaluate`. The items are model-written."""

import json

import numpy as np
import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.causality import store
from glhg_jax.causality.__main__ import main
from glhg_jax.causality.evaluation import accuracy
from glhg_jax.causality.evaluation_sets import read_copa, read_hard, read_transitive
from tests.causality.knowledge import TABLE, small_reranker

SAME, CLOSE = "man | buys | car | man | buys | car", "man | buys | car | woman | purchases | vehicle"
FAR = "man | buys | car | cook | peels | onion"
ITEM = '<item asks-for="{}" most-plausible-alternative="{}"><p>{}</p><a1>{}</a1><a2>{}</a2></item>'
FILES = {
    "hard": f"{CLOSE} | {FAR}\n" * 3 + f"{FAR} | {CLOSE}\n",
    "transitive": f"{SAME} | 7\n{FAR} | 1.5\n{CLOSE} | 5\n",
    "copa": "<copa-corpus>"
    + ITEM.format("effect", 2, "She had a fever.", "She painted a fence.", "She saw a doctor.")
    + ITEM.format("cause", 1, "He was stressed out.", "He worked too hard.", "He relieved stress.")
    + ITEM.format("effect", 1, "He was stressed out.", "He worked too hard.", "He relieved stress.")
    + ITEM.format("cause", 1, "Hello.", "Yes.", "No.")
    + "</copa-corpus>",
}


def test_evaluate_prints_each_measure(tmp_path, capsys):
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    main(["evaluate", f"--model={small_reranker()}", *(f"--{name}={tmp_path / name}" for name in FILES)])
    copa = {f"copa_accuracy{mode}": 62.5 for mode in ("", "_exact", "_embedding")}  # Right, right, wrong, a tie.
    scores = json.loads(capsys.readouterr().out)
    assert scores.pop("copa_accuracy_direct") >= 50
    assert scores == pytest.approx({"hard_accuracy": 75, "transitive_spearman": 1} | copa)


def test_a_tie_counts_as_half():
    assert accuracy(np.array([2.0, 2.0, 1.0, 3.0]), np.array([2.0, 1.0, 2.0, 1.0])) == 62.5


@pytest.mark.usefixtures("language")
def test_build_mines_the_training_split_only(tmp_path, capsys, monkeypatch):
    from glhg_jax.data.dialogue import Dialogue, Turn

    texts = {"train": "I cried because I burned the toast.", "test": "I laughed because I won the race."}
    corpus = {split: [Dialogue((Turn(text, seeker=True),))] for split, text in texts.items()}
    monkeypatch.setattr("glhg_jax.causality.build.load_corpus", {"mine": corpus}.get)
    main(["build", f"--output={tmp_path}", f"--pairs={TABLE}", "--dialogues=mine", "--epochs=1", "--rank=2"])
    summary, events = json.loads(capsys.readouterr().out), set(map(str, store.load(tmp_path).table.events))
    assert (summary["pairs"], summary["mined_pairs"]) == (11, 1)
    assert "burn toast" in events
    assert "win race" not in events


def test_mistakes_are_refused_before_any_work(tmp_path):
    with pytest.raises(UserError, match="nothing to evaluate"):
        main(["evaluate", f"--model={tmp_path}"])
    with pytest.raises(UserError, match="holds no re-ranker"):
        main(["evaluate", f"--model={tmp_path}", "--copa=x"])
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match="holds other files"):
        main(["build", f"--output={tmp_path}", "--pairs=absent"])


def test_a_spreadsheets_copy_reads_the_same(tmp_path):
    (tmp_path / "clean").write_text(FILES["transitive"])
    saved = FILES["transitive"].upper().replace(" | ", ";").replace(".", ",").replace("\n", "\r\n")
    (tmp_path / "saved").write_bytes(
        f"\ufeffRatings\r\nSubject;Verb;Object;Subject;Verb;Object;Score\r\n{saved}".encode()
    )
    assert read_transitive(tmp_path / "saved") == read_transitive(tmp_path / "clean")


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_hard, FILES["transitive"], "line 1: expected 12 columns"),
        (read_transitive, f"{SAME} | 1\n{FAR} | high\n", "line 2: .* rating"),
        (read_transitive, f"{SAME} | 1\n", "two different ratings"),
        (read_copa, "{}", "not XML"),
        (read_copa, f"<c>{ITEM.format('cause', 3, 'a', 'b', 'c')}</c>", "item 1: most-plausible"),
        (read_copa, '<!DOCTYPE c [<!ENTITY a "b">]><c/>', "entities"),
    ],
)
def test_a_bad_set_gets_its_cause_named(tmp_path, read, content, message):
    (tmp_path / "set").write_text(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "set")


def test_the_public_sets_are_read_whole(shared_data):
    assert len(read_hard(shared_data / "event_similarity" / "hard.txt")) == 115
    assert len(read_transitive(shared_data / "event_similarity" / "transitive.txt")[1]) == 108
    assert len(read_copa(shared_data / "knowledge" / "copa_dev.xml")) == 500
