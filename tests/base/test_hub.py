import os
import subprocess
import sys

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.base.hub import Repository, is_hub_name
from tests.stand_in_hub import stand_in_hub


def test_a_mistyped_path_is_not_looked_up_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert [is_hub_name(name) for name in ("runs/typo", "./a/b", "runs/typo@main", "a/b")] == [False, False, True, True]
    with pytest.raises(UserError, match="neither a folder nor a hub name"):
        Repository("runs/typo").fetch("config.json")


def test_a_mirrors_timeout_of_years_still_downloads(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    code = "from glhg_jax.base.hub import Repository; print(Repository('a/b').fetch('config.json').read_text())"
    with stand_in_hub({"a/b": tmp_path}) as endpoint:
        env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "home"), "HF_HUB_ETAG_TIMEOUT": "1500000000"}
        assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | env, text=True) == "{}\n"


def test_a_download_of_several_models_names_them(tmp_path):
    for name in ("new", "old"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
    with pytest.raises(UserError, match="folders that do: new and old"):
        Repository(str(tmp_path)).fetch("config.json")
