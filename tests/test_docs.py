import contextlib
import re
import shlex
import shutil
from pathlib import Path

import pytest

from glhg_jax.__main__ import main
from glhg_jax.config import Config
from glhg_jax.config_flags import read_config
from tests.commands import ROOT, contents

PAGES = [ROOT / "README.md", ROOT / "results" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"<!-- (tested|file: \S+) -->\n```(\w+)\n(.*?)```", re.DOTALL)
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
# extending.md has a test of its own.
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(TEXTS[page]) and page.name != "extending.md"]
OUTPUT_FLAG = re.compile(r"--(?:output|html|sheet|key)=(\S+)")


@contextlib.contextmanager
def expect_an_effect(example, capsys):
    """What runs inside must write every output that it names, and in any case print something or write a file."""
    capsys.readouterr()
    before = contents(Path())
    yield
    written = [path for path, content in contents(Path()).items() if content and content != before.get(path)]
    for output in OUTPUT_FLAG.findall(example):
        assert any(path.is_relative_to(output) for path in written), f"did not write {output}: {example}"
    assert capsys.readouterr().out.strip() or written, f"printed and wrote nothing: {example}"


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tiny_run, tmp_path, monkeypatch, capsys, request):
    for name in ("demo", "baseline"):
        shutil.copytree(tiny_run, tmp_path / "runs" / name)
    monkeypatch.chdir(tmp_path)
    unused = set()
    for mark, language, code in BLOCK.findall(TEXTS[page]):
        if mark != "tested":
            name = mark.removeprefix("file: ")
            Path(name).write_text(code, encoding="utf-8")
            if "def get_config" in code:
                assert read_config(name) != Config(), f"{name} changes no setting"
            else:
                unused.add(name)
            continue
        assert language in ("python", "sh"), f"cannot run a {language} block"
        if "load_for_chat" in code or "glhg_jax.guard" in code:
            request.getfixturevalue("guard")
        if language == "python":
            with expect_an_effect(code, capsys):
                exec(code, {})
            unused -= set(re.findall(r'"([\w./-]+)"', code))
            continue
        commands = [shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()]
        assert any(commands), f"no command in: {code}"
        for program, *arguments in filter(None, commands):
            assert program == "glhg"
            with expect_an_effect(" ".join(arguments), capsys):
                main(arguments)
            unused -= {argument.rpartition("=")[2] for argument in arguments}
    assert not unused, "no later example uses these files"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_config_keys_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or f"#-{anchor}\n" in path.read_text(encoding="utf-8").lower().replace(" ", "-")
    assert set(re.findall(r"--config\.([a-z]+\.[a-z_\d]+)=", TEXTS[page])) <= Config().flat().keys()


def test_every_setting_is_listed_with_its_default():
    for key, value in Config().flat().items():
        if not key.startswith("select."):
            assert f"| `{key}` |{f' `{value}`' if value != '' else ''} |" in TEXTS[ROOT / "docs" / "configuration.md"]
