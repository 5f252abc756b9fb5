import csv
import json
import shutil
import subprocess

import openpyxl
import pytest

from glhg_jax import human
from glhg_jax.base.errors import UserError
from glhg_jax.metrics.cases import CUT_MARK, cases_of, shown_in_report
from glhg_jax.metrics.systems import read_systems
from tests.metrics.outputs import MARKUP, good_and_poor, printed, printed_json, write_outputs

FLUENCY = 5  # Its column, from 0.


@pytest.fixture
def outputs(tmp_path):
    return good_and_poor(tmp_path)


def export(systems, sheet, *flags):
    """The key's flag, and the key."""
    key = sheet.with_suffix(".key")
    human.main(["export", *systems, f"--sheet={sheet}", f"--key={key}", "--items=10", *flags])
    return f"--key={key}", json.loads(key.read_text())


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def save_csv(path, rows, delimiter=","):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def ratings(reply_a):
    """Prefers the system called good for fluency, the other for identification, and ties on comforting."""
    good, poor = "Ab" if "good" in reply_a else "bA"
    return [good, poor, " Tie", None, f"{good} (warmer)", "a remark"]


def rate_workbook(path):
    book = openpyxl.load_workbook(path)
    for row in list(book.active.rows)[2:]:
        for cell, value in zip(row[FLUENCY:], ratings(row[3].value), strict=True):
            cell.value = value
    book.active["N4"], book.active["A20"] = "beside the table", "Done on Monday"
    book.create_sheet("Notes", 0)["A1"] = "=1+1"
    book.save(path)


def check_ratings(capsys, sheet, key):
    capsys.readouterr()
    found = printed_json(human, capsys, "report", sheet, key, "--json")["criteria"]
    assert found["fluency"] == found["overall"]
    assert found["fluency"] == {"win": 100, "lose": 0, "tie": 0, "p_value": pytest.approx(2 / 1024)} | {
        "ratings": 10,
        "unrated": 0,
        "counts": {"win": 10, "lose": 0, "tie": 0},
        "items_won": 10,
        "items_lost": 0,
    }
    assert found["identification"]["lose"] == found["comforting"]["tie"] == 100
    assert found["suggestion"]["unrated"] == 10


def check_layout(tab):
    [header], rows = tab.iter_rows(2, 2, values_only=True), list(tab.iter_rows(3, 12))
    assert header[:6] == ("item", "situation", "conversation", "reply_a", "reply_b", "fluency")
    assert "more fluent" in tab["F1"].value
    assert {row[2].data_type for row in rows} == {"s"}
    for row in rows:
        assert row[2].value.startswith(MARKUP if row[2].value.endswith("-2.") else f"{CUT_MARK}\n{MARKUP}")
    assert tab.row_dimensions[3].height > 40
    rules = tab.data_validations.dataValidation
    assert all(any(cell in rule.sqref and rule.formula1 == '"A,B,tie"' for rule in rules) for cell in ("F3", "J12"))


def test_a_workbook_there_and_back(outputs, tmp_path, capsys):
    sheet = tmp_path / "sheet.xlsx"
    key, _ = export(outputs, sheet)
    assert sheet.stat().st_mode & 0o077 == 0
    check_layout(openpyxl.load_workbook(sheet).active)
    rate_workbook(sheet)
    check_ratings(capsys, sheet, key)
    lines = [" ".join(line.split()) for line in printed(human, capsys, "report", sheet, key).splitlines()]
    assert "identification 0 (0.0%) 10 (100.0%) 0 (0.0%) 0 0:10 0.002 worse" in lines
    with pytest.raises(UserError, match="exists, and may hold"):
        export(outputs, sheet)
    with pytest.raises(UserError, match="key of another sheet"):
        human.main(["report", str(sheet), export(outputs, tmp_path / "new.csv")[0]])
    book = openpyxl.load_workbook(sheet)
    book.copy_worksheet(book.worksheets[1])["F3"] = "tie"
    book.save(sheet)
    with pytest.raises(UserError, match="different ratings on two tabs"):
        human.main(["report", str(sheet), key])


@pytest.mark.skipif(not shutil.which("soffice"), reason="no LibreOffice on PATH")
def test_a_workbook_survives_libreoffice(outputs, tmp_path, capsys):
    key, _ = export(outputs, tmp_path / "sheet.xlsx")
    rate_workbook(tmp_path / "sheet.xlsx")
    command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", "saved", "sheet.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    check_layout(openpyxl.load_workbook(tmp_path / "saved/sheet.xlsx").worksheets[1])
    check_ratings(capsys, tmp_path / "saved/sheet.xlsx", key)


def test_a_csv_there_and_back(outputs, tmp_path, capsys):
    sheet = tmp_path / "sheet.csv"
    key, _ = export(outputs, sheet, "--items=60")
    _, header, *rows = csv_rows(sheet)
    assert {row[2].split("\n")[0] for row in rows} == {"'" + MARKUP, CUT_MARK}
    assert sum("good" in row[3] for row in rows) == 30
    sheet = tmp_path / "short.csv"
    key, _ = export(outputs, sheet)
    rows = sorted([*row[:FLUENCY], *ratings(row[3]), "beside the table"] for row in csv_rows(sheet)[2:])
    save_csv(sheet, [["Ratings"], *rows[:4], header, *rows[4:], [""] * 9, ["Done"]], ";")  # A German Excel's, sorted.
    check_ratings(capsys, sheet, key)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [(FLUENCY, "A or B", "must be A, B, tie"), (FLUENCY, "1", "must be A, B, tie"), (0, "", "missing or was changed")],
)
def test_a_doubtful_row_is_refused(outputs, tmp_path, column, value, message):
    sheet = tmp_path / "sheet.csv"
    key, _ = export(outputs, sheet)
    rows = csv_rows(sheet)
    rows[3][FLUENCY] = "A"
    rows[3][column] = value
    save_csv(sheet, rows)
    with pytest.raises(UserError, match=f"row 4: .*{message}"):
        human.main(["report", str(sheet), key])


def test_sheets_differ_from_each_other_and_from_the_report(outputs, tmp_path):
    def items(name, systems, *flags):
        entries = export(systems, tmp_path / f"{name}.csv", *flags)[1]["items"].values()
        return [(entry["example"], entry["first_system_is"]) for entry in entries]

    third = [outputs[0], write_outputs(tmp_path / "third", 3)]
    seeded = items("a", outputs, "--seed=1")
    assert items("b", outputs, "--seed=1") == seeded != items("c", third, "--seed=1")
    assert items("d", outputs) != items("e", outputs)
    shown = shown_in_report(cases_of(read_systems(third)))
    assert sorted(shown + [example for example, _ in items("f", outputs, "--items=60")]) == list(range(120))


def test_a_long_conversation_keeps_its_newest_turns(tmp_path):
    record = {"reply": "yes", "reference": "no", "history": [f"{number} {'word ' * 40}" for number in range(20)]}
    for name in "ab":
        (tmp_path / name).write_text(json.dumps(record))
    export([str(tmp_path / name) for name in "ab"], tmp_path / "sheet.csv")
    assert csv_rows(tmp_path / "sheet.csv")[2][1].splitlines() == [CUT_MARK, *record["history"][-5:]]


def test_a_key_and_a_sheet_of_the_first_release_still_open(tmp_path, capsys):
    items = {"i1x0a1b": {"example": 3, "first_system_is": "b"}, "i2xffff": {"example": 0, "first_system_is": "a"}}
    key = {"format": "glhg rating key", "version": 1, "systems": ["x", "y"], "criteria": ["continuity"], "items": items}
    (tmp_path / "key").write_text(json.dumps(key))
    (tmp_path / "a.csv").write_text("item,conversation,reply_a,reply_b,continuity\ni1x0a1b,c,a,b,B\ni2xffff,c,a,b,same")
    found = printed_json(human, capsys, "report", tmp_path / "a.csv", f"--key={tmp_path}/key", "--json")
    assert found["criteria"]["continuity"]["counts"] == {"win": 1, "lose": 0, "tie": 1}
