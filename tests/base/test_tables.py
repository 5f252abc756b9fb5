import csv
import io

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from glhg_jax.base.errors import UserError
from glhg_jax.base.tables import SHEET_SUFFIXES, Row, parse_number, parse_table, read_sheet
from glhg_jax.base.tables_writer import write_sheet

COLUMNS = {"id": ("id",), "text": ("text", "message_text")}
texts = st.lists(st.text('ab #,;|\t"\r\né', max_size=12), min_size=1, max_size=5)
line_ends = st.sampled_from(["\n", "\r\n", "\r"])


def read(folder, text):
    (folder / "a.csv").write_bytes(text.encode())
    return read_sheet(folder / "a.csv", COLUMNS)


@seed(0)
@given(texts, st.sampled_from(",;\t|"))
def test_any_text_survives_under_a_header(tmp_path_factory, texts, separator):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([["ID", "Message Text"], *(["#1", text] for text in texts)])
    rows = read(tmp_path_factory.mktemp("table"), buffer.getvalue())
    assert [row.cells for row in rows] == [{"id": "#1", "text": text.strip()} for text in texts]


@seed(0)
@given(st.lists(st.text('ab ,"', max_size=6), min_size=1, max_size=6), line_ends)
def test_stray_quotes_never_cost_a_row(tails, end):
    table = parse_table(end.join(f"head\txWant\t{tail}" for tail in tails), "a")
    assert {line: cells[:2] for line, cells in table.cells.items()} == {
        line: ["head", "xWant"] for line in range(1, len(tails) + 1)
    }


def test_the_header_outweighs_a_commoner_separator(tmp_path):
    rows = read(tmp_path, "Notes\nid,text\n1,a|b\n2,c|d\nID,Text,\n3\n")
    assert [row.cells["text"] for row in rows] == ["a|b", "c|d", ""]


def test_a_cell_that_spans_lines_counts_as_one_row(tmp_path):
    with pytest.raises(UserError, match="row 3: a quote is out of place"):
        read(tmp_path, 'id,text\n1,"a\nb"\n2,"c\n3,d\n')


def test_a_column_named_twice_is_refused(tmp_path):
    with pytest.raises(UserError, match="more than one column named text"):
        read(tmp_path, "id,text,Text\n1,a,b\n")


def test_lines_keep_their_numbers_past_titles_and_comments():
    table = parse_table("sep=;\nTitle\n\nText;ID;;\n# a; note\nwell,  yes;1\n", "a")
    assert table.header(COLUMNS) == (4, ["text", "id"])
    assert list(table.cells) == [4, 6]
    assert table.row(6, ["text", "id", "count"]) == Row("a, line 6", {"text": "well, yes", "id": "1", "count": ""})


@pytest.mark.parametrize("suffix", SHEET_SUFFIXES)
def test_a_written_sheet_reads_back(tmp_path, suffix):
    write_sheet(tmp_path / f"a{suffix}", [["id", "text"], ["1", 'a, "b"\n\n# c']], [5, 5])
    assert [row.cells for row in read_sheet(tmp_path / f"a{suffix}", COLUMNS)] == [{"id": "1", "text": 'a, "b"\n\n# c'}]


@pytest.mark.parametrize(("cell", "value"), [("3.5", 3.5), ("3,5", 3.5), ("1,000", None), ("nan", None), ("", None)])
def test_numbers(cell, value):
    assert parse_number(cell) == value


def test_a_quoted_cell_may_run_over_lines_which_keep_their_numbers():
    table = parse_table('"a\nb"\txIntent\tc\nd\txIntent\t"e\n\nf"\ng\txIntent\th\n', "a")
    assert table.cells == {1: ["a b", "xIntent", "c"], 3: ["d", "xIntent", "e f"], 6: ["g", "xIntent", "h"]}
