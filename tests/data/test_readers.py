import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.base.errors import UserError
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.data.readers import read_dialogues

TURNS = (Turn('I failed, and "friends" left; why?', True), Turn("That is hard.", False, "reflection"))
EXPECTED = [Dialogue(TURNS, "Exams in the café", "academic pressure"), Dialogue((Turn("Hi", True),))]
ABOUT = {"situation": "Exams in the café", "problem_type": "Academic Pressure"}
RECORDS = [
    ABOUT
    | {
        "dialog": [
            {"speaker": "usr", "text": TURNS[0].text},
            {"speaker": "sys", "text": "That is hard.", "strategy": "Reflection"},
        ]
    },
    {"dialog": [{"speaker": "usr", "text": "Hi"}]},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
ROWS = [
    ["dialogue_id", "speaker", "text", "strategy", "situation", "problem_type"],
    ["7", "seeker", TURNS[0].text, "", *ABOUT.values()],
    ["8", "seeker", "Hi", "", "", ""],
    ["7", "supporter", "That is\nhard.", "Reflection", "", ""],
]


def table(rows=ROWS, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_dialogues(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", LINES),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.jsonl", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n")),
        ("a.jsonl", LINES.replace("problem_type", "Problem Type").replace("usr", "USR").replace('"text"', '"Text"')),
        ("a.csv", table()),
        ("a.CSV", "\ufeff" + table(lineterminator="\r\n", delimiter=";")),
        ("a.tsv", table(delimiter="\t")),
        (
            "a.csv",
            table(
                [
                    ["My dialogues, 2027"],
                    [],
                    ["Conversation ID", "Role", "TEXT", *ROWS[0][3:]],
                    ROWS[1],
                    [""] * 6,
                    *ROWS[2:],
                ]
            ),
        ),
        (
            "a.csv",
            table(
                [
                    [*row, turn]
                    for row, turn in zip([ROWS[0], ROWS[3], ROWS[2], ROWS[1]], ["turn", 10.0, 1, 9], strict=True)
                ]
            ),
        ),
    ],
)
def test_as_people_save_them(tmp_path, name, text):
    assert read(tmp_path, name, text) == EXPECTED


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Title"], *ROWS]:
        book.active.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    book.save(tmp_path / "a.xlsx")
    assert read_dialogues(tmp_path / "a.xlsx") == EXPECTED


def test_raw_esconv_and_chat_layouts(tmp_path):
    raw = [
        {"speaker": "seeker", "annotation": {}, "content": TURNS[0].text + "\n"},
        {"speaker": "listener", "annotation": {"strategy": "Reflection"}, "content": " That  is hard."},
    ]
    chat = [
        {"role": "system", "content": ABOUT["situation"]},
        {"role": "user", "content": [{"type": "text", "text": TURNS[0].text}]},
        {"role": "assistant", "content": "That is hard.", "strategy": "reflection"},
    ]
    records = [ABOUT | {"dialog": raw}, {"messages": chat, "problem_type": "academic pressure"}]
    assert read(tmp_path, "a.json", json.dumps(records)) == EXPECTED[:1] * 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "", "holds no records"),
        ("a.json", LINES + '{"dialog": [', "line 3, column 13: not JSON"),
        ("a.json", "Title\n" + LINES, "line 1, column 1: not JSON"),
        ("a.json", LINES.encode("utf-16"), "not UTF-8"),
        ("a.json", LINES + "5", "record 3: expected a JSON object"),
        ("a.json", '{"turns": []}', 'record 1: needs a list of turns under "dialog"'),
        ("a.json", '{"dialog": []}', "no turns"),
        ("a.json", LINES.replace('"sys"', '"secret"'), "record 1, turn 2: the speaker must be one of"),
        ("a.json", LINES.replace('"text": "Hi"', '"say": "secret"'), 'record 2, turn 1: missing field "text"'),
        ("a.json", LINES.replace('"Hi"', "5"), 'record 2, turn 1: "text" must be text'),
        ("a.csv", "a,b\n1,2\n", "no header row with the columns dialogue_id, speaker, text"),
        ("a.csv", table(ROWS[:1]), "no rows under its header"),
        ("a.csv", table() + ",seeker,secret\n", 'row 5: "dialogue_id" is empty'),
        ("a.csv", table() + "7,nurse,secret\n", "row 5: the speaker must be"),
        ("a.csv", table() + '7,seeker,"secret\n8,seeker,b\n', "row 5: a quote is out of place"),
        ("a.csv", table() + "7,seeker,a,,secret\n", 'row 5: "situation" differs'),
        ("a.csv", "dialogue_id,speaker,text\n1,seeker,well, secret\n", "row 2: more cells than the header"),
        ("a.xlsx", "secret", "not an Excel workbook"),
    ],
)
def test_errors_name_the_place_and_quote_nothing(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message) as caught:
        read(tmp_path, name, text)
    assert name in str(caught.value)
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")


@given(st.lists(st.text(min_size=1), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, texts, separator):
    rows = [["dialogue_id", "speaker", "text"], *(["1", "seeker", text] for text in texts)]
    (dialogue,) = read(
        tmp_path_factory.mktemp("table"), "a.csv", table(rows, delimiter=separator, lineterminator="\r\n")
    )
    assert [turn.text for turn in dialogue.turns] == [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "dialogue_id,turn,speaker,text\n1,1,seeker,a\n1,2,supporter,b\n1,1,seeker,c\n", "repeats within"),
        ("a.tsv", 'dialogue_id\tspeaker\ttext\n1\tseeker\t"a\n1\tsupporter\tb\n2\tseeker\t5\'2"\n', "stray quote"),
        ("a.csv", "dialogue_id,speaker,text\n1,seeker,\n1,supporter,\n", "no turn has text"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "1" * 5000, "too many digits"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=cause):
        read_dialogues(tmp_path / name)


def test_a_tab_separated_txt_with_another_name_for_the_turn(tmp_path):
    (tmp_path / "a.txt").write_text("conv_id\tutterance_idx\trole\ttext\n1\t2\tsupporter\tb\n1\t1\tseeker\ta\n")
    assert [turn.text for turn in read_dialogues(tmp_path / "a.txt")[0].turns] == ["a", "b"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [(None, ""), (("C3", "=( so alone"), "row 3, column 3: a formula"), (("XFD9999", "x"), "beyond column")],
)
def test_a_workbook_is_read_whole_or_refused(tmp_path, change, cause):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["dialogue_id", "speaker", "text"], [1, "seeker", "a"], [2, "seeker", "b"]):
        sheet.append(row)
    if change:
        sheet[change[0]] = change[1]
    sheet.calculate_dimension = lambda: "A1:C2"  # As a file whose declared size is stale.
    book.save(tmp_path / "a.xlsx")
    if not cause:
        assert len(read_dialogues(tmp_path / "a.xlsx")) == 2
        return
    with pytest.raises(UserError, match=cause):
        read_dialogues(tmp_path / "a.xlsx")
