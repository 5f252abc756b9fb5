import re
import shlex
import shutil

import pytest

from glhg_jax.__main__ import main
from glhg_jax.config import Config
from tests.commands import ROOT

PAGES = [ROOT / "README.md", ROOT / "results" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"<!-- (tested|file: \S+) -->\n```(\w+)\n(.*?)```", re.DOTALL)
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(TEXTS[page])], ids=lambda page: page.name)
def test_examples_run(page, tiny_run, tmp_path, monkeypatch, capsys):
    for name in ("demo", "baseline"):
        shutil.copytree(tiny_run, tmp_path / "runs" / name)
    monkeypatch.chdir(tmp_path)
    for mark, language, code in BLOCK.findall(TEXTS[page]):
        if mark != "tested":
            (tmp_path / mark.split()[1]).write_text(code)
        if language == "python":
            exec(code, names := {})
            print(names.get("get_config", str)())
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                main(shlex.split(line, comments=True)[1:])
    assert capsys.readouterr().out or (tmp_path / "runs" / "concat" / "checkpoints").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_config_keys_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text(encoding="utf-8").lower()
    assert set(re.findall(r"--config\.([a-z]+\.[a-z_\d]+)=", TEXTS[page])) <= Config().flat().keys()


def test_every_setting_is_listed_with_its_default():
    for key, value in Config().flat().items():
        if not key.startswith("select."):
            assert f"| `{key}` |{f' `{value}`' if value != '' else ''} |" in TEXTS[ROOT / "docs" / "configuration.md"]
