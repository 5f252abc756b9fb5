"""`stored/reranker_v1` guards the format: it was built once from `stored/pairs.tsv`, with --width=4 --rank=2."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from glhg_jax.base import files
from glhg_jax.base.errors import UserError
from glhg_jax.causality import store
from glhg_jax.causality.engine import Engine
from glhg_jax.causality.events import Event

STORED = Path(__file__).parent / "stored" / "reranker_v1"


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "copy"))


def test_version_1_still_loads_and_encodes_as_it_did(language):
    reranker = store.load(STORED)
    table = reranker.table
    pairs = {(table.events[c], table.events[e]) for c, e in zip(table.cause, table.effect, strict=True)}
    assert len(pairs) == 10
    assert (Event("drink", object="coffee"), Event("sleep", negated=True)) in pairs
    np.testing.assert_allclose(reranker.encoder.encode(table.events, language), reranker.vectors, atol=1e-4)


def test_saving_writes_the_same_content_again(tmp_path):
    store.save(store.load(STORED), tmp_path / "new")
    written, stored = (json.loads((folder / "reranker.json").read_text()) for folder in (tmp_path / "new", STORED))
    assert written | {"arrays": ""} == stored | {"arrays": ""}
    np.testing.assert_array_equal(store.load(tmp_path / "new").vectors, store.load(STORED).vectors)


def test_nothing_is_overwritten_unasked(copy, tmp_path):
    reranker = store.load(STORED)
    with pytest.raises(UserError, match="--overwrite"):
        store.save(reranker, copy)
    with pytest.raises(UserError, match="holds other files"):
        store.save(reranker, tmp_path, overwrite=True)
    store.save(replace(reranker, vectors=-reranker.vectors), copy, overwrite=True)
    np.testing.assert_array_equal(store.load(copy).vectors, -reranker.vectors)
    assert len(list(copy.iterdir())) == 2


def test_a_crash_while_replacing_leaves_the_old_one_whole(copy, monkeypatch):
    reranker, write = store.load(STORED), files.write_bytes

    def fail_on_the_manifest(path, data):
        if path.suffix == ".json":
            raise OSError("disk full")
        write(path, data)

    monkeypatch.setattr(files, "write_bytes", fail_on_the_manifest)
    with pytest.raises(OSError, match="disk full"):
        store.save(replace(reranker, vectors=-reranker.vectors), copy, overwrite=True)
    np.testing.assert_array_equal(store.load(copy).vectors, reranker.vectors)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade"),
        ({"format": "other"}, "is not a"),
        ({"events": []}, "damaged"),
        ({"rftm": None}, "damaged"),
        ({"arrays": "../elsewhere"}, "damaged"),
    ],
)
def test_a_foreign_or_edited_manifest_is_refused(copy, change, message):
    manifest = copy / "reranker.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(UserError, match=message):
        store.load(copy)


def test_cut_off_arrays_are_refused(copy):
    arrays = next(copy.glob("*.safetensors"))
    arrays.write_bytes(arrays.read_bytes()[:-1])
    with pytest.raises(UserError, match="damaged"):
        store.load(copy)


@pytest.mark.usefixtures("language")
def test_other_word_vectors_are_refused():
    reranker = store.load(STORED)
    with pytest.raises(UserError, match="other word vectors"):
        Engine(replace(reranker, encoder=replace(reranker.encoder, fingerprint="0")), "en_core_web_md")
