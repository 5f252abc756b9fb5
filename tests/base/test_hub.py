import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.base.hub import Repository, is_hub_name


def test_a_mistyped_path_is_not_looked_up_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert [is_hub_name(name) for name in ("runs/typo", "./a/b", "runs/typo@main", "a/b")] == [False, False, True, True]
    with pytest.raises(UserError, match="neither a folder nor a hub name"):
        Repository("runs/typo").fetch("config.json")


def test_a_download_of_several_models_names_them(tmp_path):
    for name in ("new", "old"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
    with pytest.raises(UserError, match="folders that do: new and old"):
        Repository(str(tmp_path)).fetch("config.json")
