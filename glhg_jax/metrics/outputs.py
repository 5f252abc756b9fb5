"""A system's outputs in any of their forms: records, lines of text, a table, a run or a result folder."""

import dataclasses
import re
from pathlib import PurePath
from typing import Any

from etils import epath

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, locate, read_lines, read_records, read_text, read_versioned, text_field
from glhg_jax.base.tables import SHEET_SUFFIXES, read_sheet
from glhg_jax.data.corpus import corpus_digest
from glhg_jax.data.dialogue import SPLITS
from glhg_jax.metrics.generations import REFERENCE, REPLY, Records, place_of
from glhg_jax.metrics.references import References, joined
from glhg_jax.store.run_files import TEST_REPLIES

RESULT_FORMAT, RESULT_VERSION = "glhg result", 1
SUMMARY, REPLIES = "metrics.json", "replies.jsonl"
# A line of text may start with a strategy in square brackets.
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*["{])')
# References may come from another system's outputs, of which nothing but the example carries over.
_EXAMPLE = (
    *("sample_id", "turn", "situation", "true_problem_type", "true_strategy"),
    *("history", "speakers", "messages", "post"),
)
_NAMING = ("columns", "seekers", "supporters")


def _is_text(path: PathLike) -> bool:
    structured = PurePath(path).suffix.lower() in (".json", ".jsonl", *SHEET_SUFFIXES)
    return not structured and not _JSON_START.match(read_text(path))


def _records(path: PathLike, names: tuple[str, ...]) -> Records:
    """A bare text goes under the first of `names`."""
    if _is_text(path):
        return [(f"{path}, line {number}", {names[0]: line}) for number, line in enumerate(read_lines(path), 1)]
    if PurePath(path).suffix.lower() not in SHEET_SUFFIXES:
        return read_records(path, names[0])
    rows = read_sheet(path, {names[0]: names})
    return [(where, {k: cell for k, cell in cells.items() if cell or k in REPLY + REFERENCE}) for where, cells in rows]


def _is_blank(record: dict[str, Any]) -> bool:
    return all(isinstance(value, str) and not value.strip() for value in record.values())


def _in_step(outputs: Records, references: Records) -> tuple[Records, Records]:
    """An empty line is an empty reply, unless it lies beyond the last reference."""
    outputs, references = list(outputs), list(references)
    while references and _is_blank(references[-1][1]):
        references.pop()
    while len(outputs) > len(references) and _is_blank(outputs[-1][1]):
        outputs.pop()
    return outputs, references


def _have_places(records: Records) -> bool:
    return all(None not in (record.get("sample_id"), record.get("turn")) for _, record in records)


def _with_references(outputs: Records, path: PathLike, source: PathLike) -> Records:
    """By dialogue and turn where both files have them, and otherwise in order."""
    outputs, references = _in_step(outputs, _records(source, REFERENCE))
    require(references, f"{source} holds no references")
    if _have_places(outputs) and _have_places(references):
        by_place = {place_of(record, where): (where, record) for where, record in references}
        require(len(by_place) == len(references), f'{source} repeats a "sample_id" and "turn"')
        for where, record in outputs:
            require(place_of(record, where) in by_place, f'{where}: {source} lacks its "sample_id" and "turn"')
        references = [by_place[place_of(record, where)] for where, record in outputs]
    sizes = len(outputs), len(references)
    require(sizes[0] == sizes[1], f"{path} has {sizes[0]} replies and {source} has {sizes[1]} references")
    return [
        (
            where,
            {k: known[k] for k in _EXAMPLE if k in known} | record | {"reference": text_field(known, at, *REFERENCE)},
        )
        for (where, record), (at, known) in zip(outputs, references, strict=True)
        if not (_is_blank(record) and _is_blank(known))
    ]


def _of_result(folder: epath.Path, name: str, references: References) -> Records:
    origin = read_versioned(folder / SUMMARY, RESULT_FORMAT, RESULT_VERSION).get("origin")
    if not isinstance(origin, dict) or origin.get("split") not in SPLITS:
        raise UserError(f'{folder / SUMMARY} is damaged: its "origin" names no split')
    require((folder / REPLIES).exists(), f"{name} holds scores, and no {REPLIES}")
    records, count = read_records(folder / REPLIES), origin.get("examples")
    require(len(records) == count, f"{folder / REPLIES} is damaged: it has {len(records)} replies of {count}")
    naming: dict[str, Any] = {
        key: getattr(references.data, key) or str(origin.get(f"data.{key}", "")) for key in _NAMING
    }
    data = dataclasses.replace(references.data, **naming)
    corpus = references.corpus(name, data, str(origin.get("corpus")))
    require(
        corpus_digest(corpus) == origin.get("corpus"),
        f"{name} was scored on another corpus than {data.source}; name that with --config.data.source",
    )
    return joined(records, corpus[origin["split"]], f"the {origin['split']} split")


def read_outputs(path: PathLike, references: References, reference_file: PathLike | None = None) -> Records:
    """Records that each have a reply and its reference."""
    place = locate(path)
    folder = place.parent if place.name == REPLIES else place
    if folder.is_dir() and (folder / SUMMARY).exists() and not reference_file:
        return _of_result(folder, str(path), references)
    if place.is_dir():
        path = place / (REPLIES if (place / REPLIES).exists() else TEST_REPLIES)
        require(locate(path).exists(), f"{place} has no {TEST_REPLIES}; write one with `evaluate --output`")
    outputs = _records(path, REPLY)
    require(outputs, f"{path} holds no records")
    if reference_file:
        return _with_references(outputs, path, reference_file)
    if any(name in record for _, record in outputs for name in REFERENCE):
        return outputs
    require(
        _have_places(outputs),
        f'{path} has no "reference", nor a "sample_id" and a "turn" to find it by; see `evaluate --references`',
    )
    return references.joined(outputs, str(path))
