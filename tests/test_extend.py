import json
import re
import shlex
import subprocess
import sys

import jax
import numpy as np
import pytest

from glhg_jax import Supporter, UserError, extend
from glhg_jax.__main__ import main
from glhg_jax.config import Config
from glhg_jax.config_flags import load_extension
from glhg_jax.data.batch import Capacity
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.corpus import SAMPLE, load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.data.readers import read_dialogues
from glhg_jax.inference.predictor import Predictor
from glhg_jax.model.ops.packing import Packing
from glhg_jax.selection.nbest import read_nbest
from glhg_jax.selection.selector import Selector
from glhg_jax.training.step import gradients
from tests.commands import json_rows, run
from tests.extensions import FILES, MANUAL, no_extensions, register_all
from tests.tiny import FLAGS, random_batch, random_model

RUN = "runs/grid/runs/emotion/seed-0"


@pytest.fixture(autouse=True)
def _isolated():
    with no_extensions():
        yield


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The folder in which the manual's commands have run, on a tiny model and a sample with emotions."""
    folder = tmp_path_factory.mktemp("manual")
    records = [row | {"Emotion Type": ["fear", "anger"][n % 2]} for n, row in enumerate(json_rows(SAMPLE))]
    for name, text in (FILES | {"corpus.json": json.dumps(records)}).items():
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)).replace("\\\n", "").splitlines():
            with no_extensions():
                main(
                    shlex.split(re.sub(r"--config=\w+", " ".join([*FLAGS, "--config.data.source=corpus.json"]), line))[
                        1:
                    ]
                )
    return folder


def test_the_manuals_examples_are_short():
    assert [name for name, code in FILES.items() if len(code.splitlines()) < 60] == ["emotion.py", "recurrent.py"]


def test_the_grid_compares_the_variant_and_the_sweep_the_selector(manual):
    scores = json.loads((manual / "runs/grid/results/tables.json").read_text())
    assert scores["emotion"]["ppl"]["value"] != scores["glhg"]["ppl"]["value"]
    assert "| GLHG with an emotion node, 1 seed |" in (manual / "runs/grid/results/tables.md").read_text()
    plain, curious = (json_rows(manual / f"runs/sweep/{name}.jsonl") for name in ("specific", "curious"))
    gains = {
        ("?" in after["text"], round(after["score"] - before["score"], 6))
        for rows in zip(plain, curious, strict=True)
        for before, after in zip(*(row["candidates"] for row in rows), strict=True)
    }
    assert {(True, 2), (False, 0)} <= gains <= {(True, 2), (True, 0), (False, 0)}


def test_the_emotion_reaches_the_reply_and_moves_no_attention(manual):
    load_extension(str(manual / "emotion.py"))
    supporter, messages = Supporter.load(manual / RUN), [{"role": "user", "content": "I lost my job."}]
    replies = [
        supporter.reply({"messages": messages, "emotion_type": e}, "No work", explain=True)
        for e in ("fear", "anger", None)
    ]
    assert len({reply.candidates[0].log_prob for reply in replies}) == 3
    for reply in replies:
        assert [word.text for word in reply.attention] == ["i", "lost", "my", "job", ".", "\n"]
        assert all(word.global_attention > 0 for word in reply.attention)


def test_a_generator_trains_and_evaluates(manual, capsys):
    workdir = manual / "runs/recurrent"
    rows = json_rows(workdir / "metrics.jsonl")
    assert rows[-1]["reply_nll"] < rows[0]["reply_nll"]
    main(["evaluate", f"--workdir={workdir}", "--extension", str(manual / "recurrent.py")])
    assert json.loads(capsys.readouterr().out) == json.loads((workdir / "test_metrics.json").read_text())


def test_chat(manual):
    flags = [f"--workdir={manual / RUN}", f"--extension={manual / 'emotion.py'}", "--select=curious", "--patterns-only"]
    assert "supporter> " in run("chat", *flags, text="I lost my job")[0]


def test_a_saved_model_names_what_it_needs_and_runs_nothing(manual, tmp_path, monkeypatch):
    monkeypatch.chdir(manual)  # Where the file lies.
    with no_extensions():
        main(["export", f"--workdir={RUN}", f"--output={tmp_path / 'export'}", "--extension=emotion.py"])
    for folder in (RUN, tmp_path / "export"):
        with pytest.raises(
            UserError, match=r'needs the reasoner "emotion" of emotion\.py: pass --extension=emotion\.py'
        ):
            Supporter.load(folder)
    assert Supporter.load("runs/grid/runs/glhg/seed-0").config.model.emotion_scale == 1


def test_a_stored_setting_outlasts_a_new_default_and_is_fixed(manual, tmp_path):
    (tmp_path / "emotion.py").write_text(FILES["emotion.py"].replace('scale", 1.0', 'scale", 5.0'))
    load_extension(str(tmp_path / "emotion.py"))
    assert (Config().model.emotion_scale, Supporter.load(manual / RUN).config.model.emotion_scale) == (5, 1)
    with pytest.raises(UserError, match="fixed once a model is trained"):
        Supporter.load(manual / RUN, {"model.emotion_scale": 2})
    with pytest.raises(UserError, match="must be a number"):
        Config().updated({"model.emotion_scale": "big"})


def test_changed_extra_fields_are_another_run(manual, tmp_path):
    (tmp_path / "corpus.json").write_text((manual / "corpus.json").read_text().replace("anger", "shame"))
    flags = [f"--extension={manual / 'emotion.py'}", "--config.model.reasoner=emotion", f"--workdir={manual / RUN}"]
    with pytest.raises(UserError, match="extra fields differs"):
        main(["train", *FLAGS, *flags, f"--config.data.source={tmp_path / 'corpus.json'}"])


def test_extra_fields_survive_the_corpus_cache(tmp_path):
    turns = [{"speaker": "usr", "text": "Hi", "annotation": {"feedback": 4}}, {"speaker": "sys", "text": "Hello"}]
    (tmp_path / "c.json").write_text(
        json.dumps(
            [{"dialog": [*turns, {"speaker": "usr", "text": end}], "Survey": {"é": [1.5, None]}} for end in "abc"]
        )
    )
    for _ in range(2):
        (dialogue,) = load_corpus(str(tmp_path / "c.json"))["train"]
        assert [dialogue.extras, *(turn.extras for turn in dialogue.turns[:2])] == [
            {"survey": {"é": [1.5, None]}},
            {"feedback": 4},
            {},
        ]


def test_a_tables_extra_columns(tmp_path):
    (tmp_path / "c.csv").write_text(
        "dialogue_id,turn,speaker,text,Mood,Age\n1,1,user,Hi,low,30\n1,2,assistant,Oh,calm,\n"
    )
    (dialogue,) = read_dialogues(tmp_path / "c.csv")
    assert dialogue.extras == {"age": "30"}
    assert [turn.extras for turn in dialogue.turns] == [{"mood": "low", "age": "30"}, {"mood": "calm"}]


def test_a_selector_sees_speakers_and_the_situation_but_not_the_future(tiny_run, tmp_path):
    seen = []

    @extend.selector("spy")
    class Spy(extend.Scorer):
        def score(self, dialogue, candidates, so_far):
            seen.append(dialogue)
            return range(len(candidates))

    supporter, point = (
        Supporter.load(tiny_run, {"select.method": "spy", "decode.samples": 3}),
        targets(read_dialogues(SAMPLE), 0)[1],
    )
    intentions, batch = supporter.inputs([point])
    assert supporter.choose([point], intentions, supporter.predictor.generate(batch))[0].selection.index == 2
    assert (seen[0].turns, seen[0].situation, seen[0].problem_type) == (point.history, point.dialogue.situation, "")
    assert [set(batch.speakers[0][batch.turns[0] == number]) for number in (1, 2)] == [{0}, {1}]
    rows = [
        {"history": ["a", "b", "c"]},
        {"history": ["a", "b"], "speakers": ["seeker", "supporter"], "situation": "s"},
    ]
    (tmp_path / "n.json").write_text(json.dumps([row | {"candidates": ["x"]} for row in rows]))
    found = [
        (item.dialogue.situation, [turn.seeker for turn in item.dialogue.turns])
        for item in read_nbest(tmp_path / "n.json")
    ]
    assert found == [("", [True, False, True]), ("s", [True, False])]


@pytest.mark.parametrize("scores", [[0.0], [0.0, float("nan")]])
def test_a_selector_must_score_every_candidate(scores):
    extend.selector("bad")(type("Bad", (extend.Scorer,), {"score": lambda *_: scores}))
    with pytest.raises(UserError, match='"bad" must give one finite score per candidate'):
        Selector(Config().updated({"select.method": "bad"}).select).select(
            [extend.Dialogue(())], [[Candidate("a", -1, 1)] * 2]
        )


def test_a_reasoners_loss_term_is_weighted_in():
    register_all()
    model, params = random_model(reasoner="noted")
    batch = random_batch()
    batch = jax.tree.map(
        lambda x: x[None], batch._replace(texts={"note": batch.intention}, features={"turns": np.ones(4)})
    )
    grads, means = jax.jit(gradients, static_argnums=(0, 1))(model, Capacity(), params, batch, 0)
    assert means["loss"] == pytest.approx(
        0.5 * (means["reply_nll"] + means["problem_nll"]) + 0.25 * means["turns_error"]
    )
    assert np.abs(grads["reasoner"]["Dense_0"]["kernel"]).max() > 0


def test_exceeding_a_capacity_is_an_error(tiny_run, monkeypatch):
    with pytest.raises(UserError, match="6 tokens exceed the capacity of 5"):
        Packing.of(np.ones((2, 3), bool), 5, None)
    monkeypatch.setattr(Predictor, "_capacity", lambda *_: Capacity(20, None))
    supporter = Supporter.load(tiny_run)
    _, batch = supporter.inputs(targets(read_dialogues(SAMPLE), 0)[:4])
    for call in (supporter.predictor.score, supporter.predictor.generate):
        with pytest.raises(UserError, match="exceeds a capacity"):
            call(batch)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\n1 / 0", "line 3: ZeroDivisionError"),
        ("extend.reasoner('graph')(extend.GraphReasoner)", "is built in"),
        ("extend.reasoner('mine')(dict)", "subclass of extend.Reasoner"),
        ("extend.selector(extend.Scorer)", "give the selector a name"),
        ("extend.variant('../up', {})", "cannot name a variant"),
        ("extend.setting('model.graph_heads', 1)", "is built in"),
        ("extend.setting('mine.size', 1)", "must begin with a section"),
        ("extend.setting('model.sizes', [1])", "must be a bool, a number or a text"),
        ("extend.setting('model.emotion_scale', 1)", "already registered by emotion.py"),
    ],
)
def test_mistakes_in_an_extension(tmp_path, code, message):
    register_all()
    (tmp_path / "mine.py").write_text(f"from glhg_jax import extend\n{code}")
    with pytest.raises(UserError, match=message):
        load_extension(str(tmp_path / "mine.py"))


def test_loading_a_supporter_leaves_jax_settings_alone(tiny_run):
    code = "import jax, sys; from glhg_jax import Supporter; before = dict(jax.config.values)\n"
    code += "Supporter.load(sys.argv[1]); print([k for k in before if before[k] != jax.config.values[k]])"
    assert subprocess.check_output([sys.executable, "-c", code, tiny_run], text=True) == "[]\n"
