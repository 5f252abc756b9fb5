import json
import shutil
from pathlib import Path

import pytest

from glhg_jax import UserError, evaluate, examples
from glhg_jax.config import DataConfig
from glhg_jax.metrics.further import cider
from glhg_jax.metrics.intervals import compare
from glhg_jax.metrics.systems import read_systems

STORED = Path(__file__).parents[1] / "stored"
RESULT, CORPUS = STORED / "result_v1", STORED / "corpus_v1.jsonl"
REPLIES, REFERENCES = ["that sounds tiring.", "what happened next?"], ["that sounds tiring.", "what did you do next?"]
SAMPLE = "--config.data.source=sample"


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return str(tmp_path / name)

    return write


@pytest.fixture
def score(capsys):
    def score(path, *flags):
        evaluate.main([f"--generations={path}", *flags])
        return json.loads(capsys.readouterr().out)

    return score


@pytest.mark.parametrize(("suffix", "form"), [("txt", lambda x: "\r\n".join([*x, "", ""])), ("json", list)])
def test_replies_and_references_in_separate_files(write, score, suffix, form):
    found = score(write(f"a.{suffix}", form(REPLIES)), f"--references={write(f'b.{suffix}', form(REFERENCES))}")
    names = ("bleu_2", "rouge_l", "unigram_f1", "examples")
    assert [found[name] for name in names] == pytest.approx([59.48, 78.96, 80, 2], abs=0.005)


def test_an_empty_line_is_an_empty_reply_and_a_missing_one_is_refused(write, score):
    references = "--references=" + write("b.txt", "a\nb\nc\n")
    assert score(write("a.txt", "[Question] a\n\nc\n"), references)["examples"] == 3
    with pytest.raises(UserError, match=r"has 2 replies and .* has 3 references"):
        score(write("a.txt", "a\nc\n"), references)
    with pytest.raises(UserError, match="evaluate --references"):
        score(write("a.txt", "a\n"))


@pytest.mark.parametrize(
    ("reply", "reference", "name", "expected"),
    [
        ("I\u2019m sorry, that\u2019s hard.", "I'm sorry, that's hard.", "bleu_2", 100),
        ("先好好休息一晚明天再想办", "先好好休息一晚明天再想办法", "rouge_l", 95.31),
        ("he worries", "he worried", "meteor", 93.75),  # Both words match, in one chunk: 1 - (1 / 2)^3 / 2.
    ],
)
def test_words(write, score, reply, reference, name, expected):
    assert score(write("a.json", [{"reply": reply, "reference": reference}]))[name] == pytest.approx(expected, abs=0.01)


def test_cider_is_cocos():
    """The figure is pycocoevalcap 1.2's."""
    replies, references = ["a b c d", "a e e", ""], ["a b c f g", "e a", "b h"]
    assert cider([x.split() for x in replies], [x.split() for x in references]) == pytest.approx(1.6242209)


def test_word_pieces(write, score, tmp_path):
    write("vocab.json", {name: n for n, name in enumerate(["__start__", "__end__", "__unk__", "a@@", "b", "c"])})
    write("merges.txt", "#version: 0.2\n")
    outputs = write("a.json", [{"generation": "Ab __unk__", "response": "ac __unk__"}])
    assert score(outputs)["bleu_1"] == pytest.approx(50)
    assert score(outputs, f"--tokenizer={tmp_path}")["bleu_1"] == pytest.approx(200 / 3)


def test_word_pieces_of_blenderbot_small(write, score, shared_data):
    row = {"generation": "i don't think it's your fault.", "response": "i don't know if it's overthinking."}
    flags = [(), (f"--tokenizer={shared_data}/blenderbot_small",)]
    assert [score(write("a.json", row), *each)["bleu_2"] for each in flags] == pytest.approx([50, 55.06], abs=0.005)


def test_numbered_strategies_are_scored_and_take_another_systems_names(write, score):
    rows = [{"reply": "a", "reference": text} for text in "abc"]
    ids = [{"cls_strategy_id": true, "pred_strategy_id": guess} for true, guess in [(0, 0), (0, 5), (5, 5)]]
    theirs = write("a.json", [row | each for row, each in zip(rows, ids, strict=True)])
    assert score(theirs)["strategy_accuracy"] == pytest.approx(200 / 3)
    ours = write("b.json", [row | {"true_strategy": name} for row, name in zip(rows, "qqr", strict=True)])
    assert [g.predicted_strategy for g in read_systems([theirs, ours])[0].generations] == ["q", "r", "r"]


def test_problem_accuracy_is_one_figure(write, score):
    row = {"reply": "a", "reference": "a", "problem_type": "job"}
    path = write("a.json", [row | {"true_problem_type": label} for label in ("job", "unseen", "")])
    assert score(path)["problem_accuracy"] == compare(read_systems([path]), 2)[0]["problem_accuracy"].value == 50


def test_records_are_paired_in_any_order(write):
    places = [(0, 1, "Yes."), (0, 3, "That's hard"), (1, 1, "Yes."), (1, 3, "Yes.")]
    rows = [{"sample_id": d, "turn": t, "reference": text, "reply": f"{d}{t}"} for d, t, text in places]
    unnumbered = [row | {"turn": None, "reference": row["reference"].replace("'", " __unk__ ")} for row in rows]
    paths = write("a.json", rows), write("b.json", rows[::-1]), write("c.json", unnumbered[2:] + unnumbered[1::-1])
    for system in read_systems(paths):
        assert [generation.reply for generation in system.generations] == ["01", "03", "11", "13"]
    with pytest.raises(UserError, match="record 4 has another reference"):
        read_systems([paths[0], write("b.json", [rows[3] | {"reference": "No."}, *rows[:3]])])
    with pytest.raises(UserError, match='record 5: repeats the "sample_id" and "turn"'):
        read_systems([write("b.json", rows + rows)])


def test_an_outside_model_answers_the_examples(write, score, tmp_path):
    path = tmp_path / "examples.jsonl"
    examples.main([SAMPLE, "--split=validation", f"--output={path}"])
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert path.stat().st_mode & 0o777 == 0o600
    assert all(len(row["messages"]) == row["turn"] for row in rows)
    answers = [{"sample_id": row["sample_id"], "turn": row["turn"], "reply": row["reference"]} for row in rows]
    replies, lines = write("a.json", answers[::-1]), write("a.txt", "\n".join(row["reply"] for row in answers))
    for flags in [
        (replies, SAMPLE, "--split=valid"),
        (replies, f"--references={path}"),
        (lines, f"--references={path}"),
    ]:
        assert score(*flags)["rouge_l"] == 100
    with pytest.raises(UserError, match="no supporter turn of the test split"):
        score(write("a.json", [answers[0] | {"turn": 999}]), SAMPLE)


def test_a_result_folder_is_joined_to_its_corpus(score, tmp_path):
    folder, source = shutil.copytree(RESULT, tmp_path / "result"), f"--config.data.source={CORPUS}"
    lines = (folder / "replies.jsonl").read_text().splitlines()
    (folder / "replies.jsonl").write_text("\n".join(lines[::-1]))
    stored, found = json.loads((RESULT / "metrics.json").read_text())["metrics"], score(folder, source)
    assert [found[name] for name in ("ppl", "bleu_2")] == pytest.approx([stored["ppl"], stored["bleu_2"]], rel=1e-5)
    first, second = read_systems([str(RESULT), str(folder)], DataConfig(source=str(CORPUS)))
    assert first.generations == second.generations
    with pytest.raises(UserError, match="another corpus than sample"):
        score(folder, SAMPLE)
    (folder / "replies.jsonl").write_text("\n".join(lines[1:]))
    with pytest.raises(UserError, match="2 replies of 3"):
        score(folder, source)
