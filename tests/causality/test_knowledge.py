import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.base.errors import UserError
from glhg_jax.causality import knowledge
from glhg_jax.causality.knowledge import read_pairs

PAIRS = {("work hard", "be tired"): 1, ("buy a ticket", "ride a train"): 1}
ASSERTIONS = "".join(
    f'/a/[/r/{relation}/,{start}/,{end}/]\t/r/{relation}\t{start}\t{end}\t{{"dataset": "/d/x", "weight": 1.0}}\n'
    for relation, start, end in [
        *[("IsA", "/c/en/cat", "/c/en/animal")] * 20,
        ("Causes", "/c/en/work_hard/v", "/c/en/be_tired"),
        ("Causes", "/c/fr/pluie", "/c/fr/flaque"),
        ("Causes", "/c/en/rain", "/c/fr/flaque"),
        ("HasPrerequisite", "/c/en/ride_a_train", "/c/en/buy_a_ticket/v/wn/motion"),
    ]
)
LAYOUTS = {
    "own": "work hard\tbe tired\nbuy a ticket\tride a train\n",
    "atomic": "work hard\txEffect\tbe tired\nwork hard\txAttr\tkeen\nwork hard\toWant\tnone\nwork hard\txWant\t\n"
    "ride a train\txNeed\tbuy a ticket\n",
    "conceptnet_100k": "Causes\twork hard\tbe tired\t2.0\nIsA\tcat\tanimal\t1\nCauses\tsing\train\t0\n"
    "HasPrerequisite\tride a train\tbuy a ticket\t1\n",
    "assertions": ASSERTIONS,
    "spreadsheet": "\ufeffMy pairs;;\r\n;;\r\nCause;Effect;Count\r\nWork Hard; be tired ;1,0\r\n\r\n"
    '"buy a ticket";"ride a train";\r\n',
    "columns_swapped": "effect,cause\nbe tired,work hard\nride a train,buy a ticket",
    "named_triples": "Tail|Head|Relation\nbe tired|work hard|XEFFECT\nbuy a ticket|ride a train|isAfter\n",
}


def read(tmp_path, content, name="pairs.tsv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_pairs(tmp_path / name)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pairs(tmp_path, layout):
    assert read(tmp_path, LAYOUTS[layout]) == PAIRS
    assert read(tmp_path, gzip.compress(LAYOUTS[layout].encode()), "pairs.tsv.gz") == PAIRS


def test_counts_add_up_and_a_stray_quote_stays_in_its_row(tmp_path):
    pairs = read(tmp_path, 'a\tb\t3\nsay hi\t"wave\nA\tB\n"say ""no"""\tleave, fast\n')
    assert pairs == {("a", "b"): 4, ("say hi", "wave"): 1, ('say "no"', "leave, fast"): 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "is empty"),
        ("work hard -> be tired\n", "one column"),
        ("a\tb\nc\n", "line 2: expected a cause and an effect"),
        ("a\tb\t1,000\n", "line 1: .* plain digits"),
        ("a\tb\t-1\n", "line 1: .* plain digits"),
        ("effect\tcount\nbe tired\t3\n", "line 2: .* column missing"),
        ("xEffect\tgets tired\n", "line 1: .* column missing"),
        ("cat\tIsA\tanimal\n", "a causal relation"),
        ("a\txWant\tnone\n", "no English cause-effect pairs"),
        ("a\tb\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_gets_its_cause_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_broken_row_among_triples_is_skipped_with_a_warning(tmp_path, caplog):
    assert read(tmp_path, LAYOUTS["atomic"] + "rest of a cell\n") == PAIRS
    assert "skipped 1 incomplete row(s), the first at line 6" in caplog.text


def test_a_cut_off_download_is_named(tmp_path):
    with pytest.raises(UserError, match="not a whole gzip file"):
        read(tmp_path, gzip.compress(ASSERTIONS.encode())[:-20], "dump.csv.gz")


def test_the_size_limit_counts_only_a_dumps_causal_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(knowledge, "MAX_BYTES", 600)
    assert len(ASSERTIONS) > 600
    assert read(tmp_path, ASSERTIONS) == PAIRS
    with pytest.raises(UserError, match="over the limit"):
        read(tmp_path, LAYOUTS["own"] * 20)


@given(st.lists(st.sampled_from([*'\t\n\r,;|"#\0 1', "a", "cause", "effect", "xNeed", "/a/", "/c/"]), max_size=30))
def test_any_text_gives_pairs_or_one_line(tmp_path_factory, pieces):
    try:
        outcome = read(tmp_path_factory.mktemp("fuzz"), "".join(pieces))
    except UserError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert all(cause and effect and count > 0 for (cause, effect), count in outcome.items())


def test_the_public_cuts_are_read_in_the_right_direction(shared_data):
    pairs = read_pairs(shared_data / "knowledge" / "conceptnet_causal.tsv")
    assert len(pairs) > 20_000
    assert {("go to store", "buy something"), ("maintain good health", "happiness")} <= set(pairs)


@pytest.mark.parametrize("order", [1, -1])
def test_atomics_evaluation_layout_is_refused_in_either_order(tmp_path, order):
    (tmp_path / "a.tsv").write_text("\t".join(["PersonX naps @@ xEffect", "wakes up| yawns"][::order]))
    with pytest.raises(UserError, match="evaluation layout"):
        read_pairs(tmp_path / "a.tsv")
