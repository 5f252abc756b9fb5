"""Intentions by utterance. A stored table holds hashes, and none of the utterances' text."""

import hashlib
import unicodedata
from collections.abc import Mapping

from glhg_jax.base import shipped
from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, check_version, read_records, text_field, write_json
from glhg_jax.base.text import straight_apostrophes

Table = dict[str, str]

TABLE_FILE = "intentions.json"
BUILT_IN = {"esconv": shipped.FOLDER / "esconv_intentions.json"}
_FORMAT, _VERSION = "glhg intentions", 1


def normalise(utterance: str) -> str:
    return " ".join(utterance.lower().split())


def key(utterance: str) -> str:
    return hashlib.blake2b(normalise(utterance).encode(), digest_size=8).hexdigest()


def read_table(name: PathLike) -> Table:
    """A table that `write_table` wrote, or records of "utterance" and "intention". Of repeats the first counts."""
    path = BUILT_IN.get(str(name), name)
    records = read_records(path)
    if "format" in (header := records[0][1]):
        check_version(header, path, _FORMAT, _VERSION)
        stored = header.get("intentions")
        require(isinstance(stored, dict), f'{path} has no "intentions"')
        require(all(isinstance(x, str) for x in header["intentions"].values()), f"{path}: an intention is not text")
        return dict(header["intentions"])
    table, plain = Table(), Table()
    for where, record in records:
        utterance, intention = text_field(record, where, "utterance"), text_field(record, where, "intention")
        table.setdefault(key(utterance), " ".join(intention.split()))
        # An editor may have curled the apostrophes, or decomposed the accents, of what the corpus has plain.
        plain.setdefault(key(unicodedata.normalize("NFC", straight_apostrophes(utterance))), table[key(utterance)])
    return plain | table


def write_table(path: PathLike, table: Mapping[str, str], origin: str, *, private: bool = True) -> None:
    """Anyone who reads a table can test a guessed utterance against it."""
    record = {"format": _FORMAT, "version": _VERSION, "origin": origin, "intentions": dict(sorted(table.items()))}
    write_json(path, record, private=private)
