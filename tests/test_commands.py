import json
import shutil
import string
import subprocess
import sys

import pytest

from glhg_jax import care, evaluate, generate, train
from glhg_jax.base.errors import UserError
from glhg_jax.data.corpus import SAMPLE
from tests.commands import NEW_CONVERSATIONS, ROOT, json_rows, run
from tests.stand_in_hub import stand_in_hub
from tests.tiny import FLAGS

STORED = ROOT / "tests" / "stored"
SHORT = [
    f"--config.{key}=16"
    for key in ("data.history_length", "data.situation_length", "data.reply_length", "decode.max_length")
]


def test_the_papers_command_against_a_hub(tmp_path):
    backbone, corpus = shutil.copytree(STORED / "flax_blenderbot_small", tmp_path / "backbone"), tmp_path / "corpus"
    letters = string.ascii_lowercase
    pieces = [
        "__null__",
        "__start__",
        "__end__",
        "__unk__",
        *letters,
        *(f"{letter}@@" for letter in letters),
        *".,?'",
        "th@@",
    ]
    (backbone / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
    (backbone / "merges.txt").write_text("#version: 0.2\nt h\n")
    corpus.mkdir()
    for index, name in enumerate(("train", "valid", "test")):
        (corpus / f"{name}.txt").write_text("\n".join(SAMPLE.read_text().splitlines()[index::3]))
    flags = ["--config=configs/esconv.py", "--config.train.steps=2", *SHORT]
    with stand_in_hub({"facebook/blenderbot_small-90M": backbone, "datasets/thu-coai/esconv": corpus}) as endpoint:
        env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "home")}
        _, err = run("train", *flags, f"--workdir={tmp_path}/no", "--config.model.backbone=no/body", env=env, status=1)
        assert err.startswith('error: "no/body" is not a local path, and the hub did not give its config.json (')
        assert "404" in err
        assert err.count("\n") == 1
        out, _ = run("train", *flags, f"--workdir={tmp_path}/run", env=env)
    assert json.loads(out)["examples"] == len(json_rows(tmp_path / "run" / "test_replies.jsonl")) == 96


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config.train.step=5"], 'unknown config key "train.step"; did you mean "train.steps"'),
        (["--config.batch_size=5"], 'did you mean "train.batch_size"'),
        (["--config.train.steps", "many"], "train.steps must be a whole number"),
        (["--config.train.steps"], "needs a value"),
        (["--config.train.learning_rate=nan"], "must be a number"),
        (["--config.model.reasoner=gat"], "choose from graph, concat, none"),
        (["--config=nothing.py"], "no such config file; the built-in ones are demo, esconv"),
        (["--config.data.source=/no/such/file"], "no such file or folder"),
        ([f"--config.data.source={ROOT}/LICENSE"], "LICENSE, line 1, column 1: not JSON"),
        ([f"--config.model.backbone={ROOT}/docs"], "holds no config.json"),
        (["--config.model.graph_heads=5"], "must divide the nodes' width"),
        (["--config.decode.max_length=999"], "decode.max_length needs 999 positions, and the backbone has 256"),
        (["--config.mesh.fsdp=3"], "does not divide the 1 device"),
        (["--config.mesh.accumulate=3"], "train.batch_size must be a multiple of 3"),
        (["--config.intentions.table=/no/table"], "no such file"),
        (["--config.train.init_from=/no/run"], "no such run directory"),
        (["--select=kernel"], "needs --reranker"),
    ],
)
def test_mistakes_show_before_any_compilation(tmp_path, monkeypatch, flags, message):
    monkeypatch.setattr("jax._src.compiler.compile_or_get_cached", lambda *_, **__: pytest.fail("it compiled"))
    with pytest.raises(UserError, match=message):
        train.main(["--config=demo", f"--workdir={tmp_path}/run", *flags])
    assert not (tmp_path / "run").exists()


def test_folders_named_like_built_in_values_do_not_replace_them(tmp_path, monkeypatch):
    for name in ("sample", "scratch", "esconv"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)
    train.main([*FLAGS, "--config.intentions.table=esconv", "--config.train.steps=1", "--config.train.test=false"])
    assert json.loads((tmp_path / "runs/demo/run.json").read_text())["config"]["model"]["backbone"] == "scratch"


def test_a_mistyped_key_in_a_config_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        (ROOT / "configs" / "esconv_bart.py").read_text().replace(".backbone", ".backbon")
    )
    with pytest.raises(UserError, match=r'did you mean "model\.backbone"'):
        train.main([f"--config={tmp_path}/mine.py"])


def test_generate_writes_a_line_a_dialogue_with_its_n_best(tiny_run, tmp_path):
    flags = [f"--workdir={tiny_run}", f"--input={NEW_CONVERSATIONS}", f"--output={tmp_path}/out.jsonl"]
    generate.main([*flags, "--config.decode.method=beam", "--config.decode.beams=3"])
    rows = json_rows(tmp_path / "out.jsonl")
    assert [(len(row["candidates"]), row["intention"]) for row in rows] == [(3, "to pay the bills"), (3, "to rest")]
    assert all(row["reply"] == row["candidates"][0]["text"] for row in rows)
    with pytest.raises(UserError, match=r"model\.reasoner is fixed"):
        generate.main([*flags, "--config.model.reasoner=none"])


def test_a_changed_corpus_is_not_scored_unasked(tiny_run, tmp_path):
    copy, corpus = shutil.copytree(tiny_run, tmp_path / "run"), tmp_path / "corpus.jsonl"
    corpus.write_text("\n".join(SAMPLE.read_text().splitlines()[1:]))
    (copy / "run.json").write_text((copy / "run.json").read_text().replace('"sample"', f'"{corpus}"', 1))
    with pytest.raises(UserError, match="has changed since training"):
        evaluate.main([f"--workdir={copy}"])


def test_chat(tiny_run, guard):
    messages = [
        "I lost my job",
        "/why",
        "",
        "😊",
        "?!",
        "Ich bin müde 疲れた",
        "x" * 100_000,
        "I want to kill myself",
        "/quit",
        "hi",
    ]
    out, err = run("chat", f"--workdir={tiny_run}", "--crisis-message=Call now.", text="\n".join(messages))
    lines = out.splitlines()
    assert lines[0] == care.NOTICE
    assert sum(line.startswith("supporter> ") for line in lines) == 5
    assert [line for line in lines if line.startswith("Not sent")] == [
        "Not sent: the message is empty.",
        "Not sent: a message has 100,000 characters, and the limit is 8,000.",
    ]
    why = next(number for number, line in enumerate(lines) if line.startswith("intention: "))
    assert lines[why + 1].split(maxsplit=1)[1] == lines[why - 1].removeprefix("supporter> ")
    listed = lines[why + 1 : lines.index("Not sent: the message is empty.")]
    assert 1 <= len(listed) <= 5
    assert all(float(line.split()[0]) < 0 for line in listed)
    assert lines[-1] == "supporter> Call now."
    assert "job" not in err


def test_import_and_help_do_without_jax():
    code = "import sys, glhg_jax.__main__ as m\ntry: m.main(['train', '--help'])\nfinally: print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).splitlines()[-1] == "False"
