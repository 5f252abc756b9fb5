import os
import stat

import pytest

from glhg_jax import UserError
from glhg_jax.__main__ import main
from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.files import write_bytes
from glhg_jax.data.corpus import SAMPLE
from tests.commands import contents


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_found_through_a_link(tmp_path, link):
    (tmp_path / "input").touch()
    link(tmp_path / "input", tmp_path / "other")
    with pytest.raises(UserError, match="is an input"):
        check_destinations({"--output": tmp_path / "other"}, [tmp_path / "input"])


def test_what_cannot_be_written_is_refused_and_the_rest_allowed(tiny_run, tmp_path):
    (tmp_path / "earlier.jsonl").touch()
    checkpoint = next(tiny_run.glob("checkpoints/*/_CHECKPOINT_METADATA"))
    for path, cause in (
        (tmp_path, "is a folder"),
        (tmp_path / "earlier.jsonl/x", "is a file"),
        (checkpoint, "part of"),
    ):
        with pytest.raises(UserError, match=cause):
            check_destinations({"--output": path})
    allowed = ("/dev/null", tmp_path / "earlier.jsonl", tmp_path / "new/file", tiny_run / "validation.jsonl")
    assert check_destinations({str(path): path for path in allowed}) is None


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --workdir={run} --output={run}/run.json",
        "evaluate --workdir={run} --config.data.source={corpus} --output={corpus}",
        "generate --workdir={run} --input={corpus} --output={run}/tokenizer.json",
        "intentions annotate --source={corpus} --output={corpus}",
        "compare {run} {run} --html={run}/test_replies.jsonl",
        "human export {run} {run} --sheet={corpus}.csv --key={corpus}.csv",
    ],
)
def test_no_command_destroys_its_input(command, tiny_run, tmp_path):
    (corpus := tmp_path / "corpus.jsonl").write_bytes(SAMPLE.read_bytes())
    before = contents(tiny_run), contents(tmp_path)
    with pytest.raises(UserError, match=r"would overwrite|the same file"):
        main(command.format(run=tiny_run, corpus=corpus).split())
    assert (contents(tiny_run), contents(tmp_path)) == before


def test_permissions(tiny_run, tmp_path):
    def mode(path):
        return stat.S_IMODE(path.stat().st_mode)

    (file := tmp_path / "file").touch()
    file.chmod(0o640)
    write_bytes(file, b"public")
    assert mode(file) == 0o640
    write_bytes(file, b"a conversation", private=True)
    assert mode(file) == mode(tiny_run / "test_replies.jsonl") == mode(tiny_run / "intentions.json") == 0o600
