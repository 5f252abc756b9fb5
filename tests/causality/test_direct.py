"""The score that needs no table, the shipped RFTM, and downloading the published files."""

import contextlib
import gzip
import json
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from glhg_jax import UserError, rerank
from glhg_jax.causality import published, store
from glhg_jax.causality.__main__ import main
from glhg_jax.causality.matching import NEUTRAL_LIFT, DirectMatcher, Events
from glhg_jax.config import SelectionConfig
from glhg_jax.selection.selector import Selector


@contextlib.contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_lift_is_neutral_at_chance_and_for_an_unknown_event():
    history, replies = np.array([[1.0, 0]]), np.array([[0.6, 0.8], [0.8, 0.6], [0, 0]])
    lift = DirectMatcher(0.2, 0.6)(Events([], history), Events([], replies)).lift
    np.testing.assert_allclose(lift[:, 0] / NEUTRAL_LIFT, [[1, np.e, 1]] * 2)


@pytest.mark.usefixtures("language")
def test_rerank_needs_no_files(tmp_path, capsys):
    row = {"history": ["I have a fever."], "candidates": ["You could paint the fence.", "You could see a doctor."]}
    (tmp_path / "nbest.json").write_text(json.dumps(row))
    rerank.main([f"--input={tmp_path}/nbest.json"])
    chosen = json.loads(capsys.readouterr().out)
    assert (chosen["selected"], chosen["link"]["effect"]) == (1, "see doctor")


@pytest.mark.usefixtures("language")
def test_build_downloads_once_and_can_drop_the_table(tmp_path, monkeypatch, capsys):
    with zipfile.ZipFile(tmp_path / "atomic.zip", "w") as archive:
        archive.writestr("data/train.tsv", "PersonX loses a job\txEffect\tsells the car\n")
    (tmp_path / "net.txt.gz").write_bytes(gzip.compress(b"Causes\tdrink coffee\tstay awake\t1\n"))
    monkeypatch.setenv("GLHG_CACHE", str(tmp_path / "cache"))
    with serving(tmp_path) as address:
        monkeypatch.setattr(published, "FILES", {f"{address}/gone.zip": ""})
        with pytest.raises(UserError, match=r"could not download .*404"):
            main(["build", f"--output={tmp_path}/out"])
        monkeypatch.setattr(
            published, "FILES", {f"{address}/atomic.zip": "data/train.tsv", f"{address}/net.txt.gz": ""}
        )
        published.published_files()
    main(["build", f"--output={tmp_path}/out", "--epochs=1", "--rank=2", "--no-table"])
    assert json.loads(capsys.readouterr().out)["pairs"] == 2
    assert not store.load(tmp_path / "out").table.events
    with pytest.raises(UserError, match="needs a re-ranker with a table"):
        Selector(SelectionConfig("kernel", str(tmp_path / "out")))
