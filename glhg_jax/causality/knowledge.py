"""Cause and effect phrases from ATOMIC-2020's and ConceptNet's files, or from a user's own table."""

import gzip
import logging
import re
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from glhg_jax.base import files
from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.tables import Table, parse_number, parse_table

log = logging.getLogger(__name__)

MAX_BYTES = 256 * 2**20
MAX_COUNT = 10**9

_HEAD_IS_CAUSE = {"xeffect", "oeffect", "xreact", "oreact", "xwant", "owant", "isbefore", "causes", "causesdesire"}
_HEAD_IS_CAUSE |= {"hassubevent", "hasfirstsubevent", "haslastsubevent"}
_TAIL_IS_CAUSE = {"xneed", "xintent", "xreason", "isafter", "hasprerequisite", "motivatedbygoal"}
_RELATIONS = _HEAD_IS_CAUSE | _TAIL_IS_CAUSE
_NO_ANSWER = {"", "none", "n/a", "na", "null", "nan"}
_CAUSAL_ASSERTION = re.compile(rf"/a/\[/r/({'|'.join(sorted(_RELATIONS))})/,/c/en/".encode(), re.IGNORECASE)
_PAIR_COLUMNS = {name: (name, f"{name}s") for name in ("cause", "effect")}
_TRIPLE_COLUMNS = {name: (name, f"{name}s") for name in ("head", "relation", "tail")}
_HEADER_ROWS = 10  # Further down, "cause" and "effect" are phrases.

Phrases = tuple[str, str, int]  # Cause, effect, and how often the pair was seen.


def _text(path: files.PathLike) -> str:
    """ConceptNet's dump is about 10 GB unpacked, so its English causal lines are first copied out as bytes."""
    source = files.locate(path)
    packed = source.suffix.lower() == ".gz"
    if not source.exists() or not (packed or source.stat().length > MAX_BYTES):
        return files.read_text(path)
    with source.open("rb") as raw, tempfile.TemporaryDirectory() as folder:
        stream = gzip.GzipFile(fileobj=raw) if packed else raw
        copy, size = Path(folder, source.name), 0
        try:
            with copy.open("wb") as kept:
                while line := stream.readline(2**20):
                    if not line.startswith(b"/a/[") or _CAUSAL_ASSERTION.match(line):
                        size += kept.write(line)
                        require(size <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES >> 20} MB; split it")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"{path} is not a whole gzip file ({first_line(error)})") from None
        return files.read_text(copy)


def _relation(cell: str) -> str:
    return cell.lower().removeprefix("/r/").replace(" ", "").replace("_", "")


def _phrase(cell: str) -> str:
    """ConceptNet writes "/c/en/lose_job/v". Other languages give ""."""
    if not cell.lower().startswith("/c/"):
        return cell
    language, _, rest = cell[3:].partition("/")
    return rest.partition("/")[0].replace("_", " ") if language.lower() == "en" else ""


def _relation_columns(table: Table) -> tuple[int, int, int] | None:
    """Where head, relation and tail stand, if these are triples."""
    if table.header(_PAIR_COLUMNS, _HEADER_ROWS):
        return None
    if header := table.header(_TRIPLE_COLUMNS, _HEADER_ROWS):
        return header[1].index("head"), header[1].index("relation"), header[1].index("tail")
    triples = [cells for cells in table.cells.values() if len(cells) > 2]
    votes = Counter(column for cells in triples for column in range(2) if _relation(cells[column]) in _RELATIONS)
    if not votes:
        return None
    if any(cells[0].lower().startswith("/a/") for cells in triples[:10]):
        return 2, 1, 3  # ConceptNet's assertions: edge, relation, start, end, details.
    return (1, 0, 2) if votes[0] > votes[1] else (0, 1, 2)  # ConceptNet-100K's order, or ATOMIC's.


def _from_triples(table: Table, columns: tuple[int, int, int]) -> Iterator[Phrases]:
    for cells in table.cells.values():
        head, relation, tail = (cells[column] if column < len(cells) else "" for column in columns)
        # The development and test files of ConceptNet-100K mark their false tuples with a score of 0.
        if (relation := _relation(relation)) in _RELATIONS and not (len(cells) == 4 and parse_number(cells[3]) == 0):
            yield (_phrase(head), _phrase(tail), 1) if relation in _HEAD_IS_CAUSE else (_phrase(tail), _phrase(head), 1)


def _from_pairs(table: Table) -> Iterator[Phrases]:
    start, names = table.header(_PAIR_COLUMNS, _HEADER_ROWS) or (0, ["cause", "effect", "count"])
    for line, cells in table.cells.items():
        if line <= start:
            continue
        where, row = table.row(line, names)
        require(len(cells) <= len(names), f"{where}: more than {len(names)} columns, and no causal relation")
        require(row["cause"] and row["effect"], f"{where}: expected a cause and an effect, separated by a tab")
        phrases = row["cause"], row["effect"]
        shifted = any(parse_number(phrase) is not None or _relation(phrase) in _RELATIONS for phrase in phrases)
        require(not shifted, f"{where}: a number or a relation stands where a phrase should; is a column missing?")
        count = parse_number(row.get("count") or row.get("counts") or "1") or 0.0
        require(
            count.is_integer() and 1 <= count <= MAX_COUNT,
            f"{where}: expected cause, effect and a count in plain digits from 1 to {MAX_COUNT}, "
            "or head, a causal relation and tail",
        )
        yield *phrases, int(count)


def read_pairs(path: files.PathLike) -> Counter[tuple[str, str]]:
    """How often a file gives each (cause, effect). Its layout is told from its content."""
    table = parse_table(_text(path), str(path))
    require(
        not any(" @@ " in cell for cells in islice(table.cells.values(), _HEADER_ROWS) for cell in cells),
        f'{path} has ATOMIC\'s evaluation layout, "head @@ relation"; give its train.tsv, of head, relation and tail',
    )
    columns = _relation_columns(table)
    # Published files have a few broken rows, which their users cannot be asked to mend.
    if columns and (broken := [line for line, cells in table.cells.items() if len(cells) < 2 or not cells[0]]):
        log.warning("%s: skipped %d incomplete row(s), the first at line %d", path, len(broken), broken[0])
    pairs: Counter[tuple[str, str]] = Counter()
    for cause, effect, count in _from_triples(table, columns) if columns else _from_pairs(table):
        if not {cause.lower().strip(" ."), effect.lower().strip(" .")} & _NO_ANSWER:
            pairs[cause.lower(), effect.lower()] += count
    require(pairs, f"{path} holds no English cause-effect pairs")
    return pairs
