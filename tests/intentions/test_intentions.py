import dataclasses
import json
import shutil

import pytest
import torch

from glhg_jax import Supporter, UserError
from glhg_jax.base import shipped
from glhg_jax.config import Config
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.corpus import SAMPLE, all_dialogues
from glhg_jax.data.dialogue import Dialogue, Turn, contexts, targets
from glhg_jax.inference.predictor import Generated, Predictor
from glhg_jax.intentions import atomic, comet
from glhg_jax.intentions.__main__ import main
from glhg_jax.intentions.comet import Comet
from glhg_jax.intentions.prompts import as_event, prompt
from glhg_jax.intentions.source import IntentionSource
from glhg_jax.store.bundle import export
from glhg_jax.store.intention_table import BUILT_IN, key, read_table
from glhg_jax.store.saved import read_manifest
from tests.oracles import SMALL, random_torch_model
from tests.tiny import SETTINGS


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A tiny intention model that has learnt the probe events by heart."""
    folder = tmp_path_factory.mktemp("intentions")
    marks = ["", " 1", " 2", " 3", " 4", " 5"]  # A word enters the vocabulary only if several events have it.
    rows = [f"{e.lower()}{mark}\txIntent\t{answer}\n" for e, answer in comet.PROBES.items() for mark in marks]
    (folder / "atomic.tsv").write_text(
        "".join([*rows, "PersonX waits\txWant\tto go\nPersonX waits\txIntent\tto see\n"])
    )
    settings = {key: value for key, value in SETTINGS.items() if key.startswith("scratch")} | {
        "model.backbone": "scratch"
    }
    settings |= {"scratch.vocab_size": 600, "train.checkpoint_every": 300}
    settings |= {"train.steps": 300, "train.batch_size": 16, "train.learning_rate": 5e-3, "train.validate_every": 300}
    main(
        [
            "train",
            f"--tuples={folder}/atomic.tsv",
            f"--workdir={folder}/run",
            *(f"--config.{k}={v}" for k, v in settings.items()),
        ]
    )
    return str(folder / "run")


def test_train_then_evaluate(model, tmp_path, capsys):
    references = [{"head": event, "tails": ["none", "zzz", answer]} for event, answer in comet.PROBES.items()]
    (tmp_path / "references.json").write_text(json.dumps([*references, {"head": "x", "tails": ["None"]}]))
    main(["evaluate", f"--model={model}", f"--references={tmp_path}/references.json"])
    assert json.loads(capsys.readouterr().out.splitlines()[-1]) == {"rouge_l": 100, "distinct": 100, "events": 8}


def test_an_export_carries_its_intention_model_table_and_reranker(model, tiny_run, tmp_path):
    mine = tmp_path / "mine"
    shutil.copytree(model, mine / "model")
    shutil.copytree(shipped.RERANKER, mine / "reranker")
    (mine / "table.jsonl").write_text('{"utterance": "Hello", "intention": "to greet"}')
    named = {"intentions.model": "model", "intentions.table": "table.jsonl", "select.reranker": "reranker"}
    export(tiny_run, tmp_path / "export", {key: mine / name for key, name in named.items()})
    shutil.rmtree(mine)
    moved = (tmp_path / "export").rename(tmp_path / "moved")
    assert not any(str(tmp_path.parent) in file.read_text() for file in moved.rglob("*.json"))
    assert read_manifest(moved, {}).config.select.reranker == str(moved / "reranker")
    replies = Supporter.load(moved, {"select.reranker": ""}).reply_many(["Hello", "I makes a sandwich."])
    assert [reply.intention for reply in replies] == ["to greet", "to eat"]
    files = {str(file.relative_to(moved)) for file in moved.rglob("*") if file.is_file()}
    assert {"export.json", *json.loads((moved / "export.json").read_text())["files"]} == files


def test_annotate_resumes_and_stores_no_text(model, tmp_path, monkeypatch):
    asked, infer = [], Comet.infer

    def interrupted(self, events):
        if len(asked) == 32 and not (tmp_path / "again").exists():
            raise KeyboardInterrupt
        asked.extend(events)
        return infer(self, events)

    Comet.load(model)
    monkeypatch.setattr(comet, "_UTTERANCES_PER_SAVE", 16)
    monkeypatch.setattr(Comet, "infer", interrupted)
    flags = ["annotate", f"--model={model}", "--source=sample", f"--output={tmp_path}/table.json"]
    with pytest.raises(KeyboardInterrupt):
        main(flags)
    (tmp_path / "again").touch()
    main(flags)
    said = {turn.text for dialogue in all_dialogues("sample") for turn in dialogue.turns if turn.seeker}
    assert sorted(asked) == sorted(as_event(text, True) for text in said)
    assert read_table(tmp_path / "table.json").keys() == set(map(key, said))
    assert "scared" not in (tmp_path / "table.json").read_text()


def test_annotate_takes_a_tables_own_names(model, tmp_path):
    (tmp_path / "talks.csv").write_text("Talk,Who,Said\n1,Caller,I makes a sandwich\n1,Desk,Good\n")
    names = ["--config.data.columns=dialogue_id=Talk,speaker=Who,text=Said", "--config.data.seekers=Caller"]
    flags = [f"--source={tmp_path}/talks.csv", f"--output={tmp_path}/table.json", "--config.data.supporters=Desk"]
    main(["annotate", f"--model={model}", *names, *flags])
    assert read_table(tmp_path / "table.json") == {key("I makes a sandwich"): "to eat"}


def test_new_text_needs_a_model_or_an_explicit_skip(model, tiny_run):
    with pytest.raises(UserError, match=r"1 of 1 seeker utterances are in no .*intentions train.*missing=skip"):
        Supporter.load(tiny_run, {"intentions.missing": "error"}).reply("I make a sandwich")
    with pytest.raises(UserError, match="is a dialogue model"):
        Supporter.load(tiny_run, {"intentions.model": tiny_run}).reply("I make a sandwich")
    assert Supporter.load(tiny_run, {"intentions.model": model}).reply("I makes a sandwich.").intention == "to eat"


def test_the_turn_comes_before_the_table_and_the_table_before_the_model(model, tmp_path):
    (tmp_path / "table.jsonl").write_text('{"utterance": " HELLO  there", "intention": "to greet"}')
    source = IntentionSource(
        Config().updated({"intentions.table": tmp_path / "table.jsonl", "intentions.model": model}), cache=False
    )
    turns = [
        Turn("Hi", False),
        Turn("hello there", True),
        Turn("hello there", True, "", "own"),
        Turn("I goes to the gym", True),
    ]
    assert source(contexts(Dialogue(tuple(turns)), 0)) == ["", "to greet", "own", "to get in shape"]


def test_the_best_beam_that_is_not_none(model, monkeypatch):
    loaded = Comet.load(model)
    beams = [[" none", "None.", "to rest.", "to eat"], ["none", ""]]
    generated = [Generated([Candidate(text, 0, 1) for text in texts], "", None) for texts in beams]
    monkeypatch.setattr(Predictor, "generate", lambda *_: generated)
    assert loaded.infer(["a", "b"]) == ["to rest", ""]


@pytest.mark.parametrize(("favourites", "fault"), [(["Ġto"], "identical"), (["Ġ", ".", "Ċ"], "empty")])
def test_a_broken_checkpoint_is_refused(model, tmp_path, favourites, fault):
    vocab = json.loads(shutil.copy(f"{model}/tokenizer.json", tmp_path / "tokenizer.json").read_text())["model"][
        "vocab"
    ]
    broken = random_torch_model("bart", 0.0, **SMALL | {"vocab_size": len(vocab)})
    with torch.no_grad():
        broken.final_logits_bias[0, [vocab[token] for token in favourites]] = 6.0
        broken.final_logits_bias[0, vocab["</s>"]] = 9.0
    broken.save_pretrained(tmp_path)
    with pytest.raises(UserError, match=f"mostly {fault} answers"):
        Comet.load(str(tmp_path))


def test_the_prefix_that_a_checkpoint_was_trained_with_is_found(model):
    predictor = comet._open(model)
    shape = predictor.manifest.architecture
    wrong = predictor.with_manifest(architecture=dataclasses.replace(shape, prefix=(9, *shape.prefix)))
    assert comet._with_likeliest_prefix(wrong).manifest.architecture == shape


def test_prompts():
    assert (
        prompt(as_event("I\u2019m sure MY boss hates me.", True))
        == "PersonX is sure PersonX's boss hates PersonX xIntent [GEN]"
    )
    assert as_event("I mind it!", False) == "i mind it"


def test_tuples_as_people_save_them(tmp_path):
    (tmp_path / "a.csv").write_text(
        "\ufeffATOMIC\r\nhead;relation;tail\r\n\r\nPersonX eats;XINTENT;to live, well\r\nx;xIntent;none\r\n"
    )
    assert atomic.read_tuples(tmp_path / "a.csv") == [("PersonX eats", "to live, well")]
    with pytest.raises(UserError, match="no rows of head, xIntent and tail"):
        atomic.read_tuples(SAMPLE)


def test_a_header_says_which_column_of_the_tuples_is_which(tmp_path):
    (tmp_path / "a.csv").write_text("Tail,Relation,Head,Source\nto live,xIntent,PersonX eats,mine\n")
    assert atomic.read_tuples(tmp_path / "a.csv") == [("PersonX eats", "to live")]
    (tmp_path / "a.csv").write_text("PersonX eats,xIntent,to live\n,xIntent,to grow\n")
    with pytest.raises(UserError, match="line 2: the head is empty"):
        atomic.read_tuples(tmp_path / "a.csv")


def test_the_metric_gives_the_known_figures(shared_data):
    path = shared_data / "intentions" / "comet_bart_reference.jsonl"
    tails = [tails for _, tails in atomic.read_references(path)]
    assert atomic.intention_metrics(["to be helpful"] * len(tails), tails)["rouge_l"] == pytest.approx(39.8, abs=0.05)


def test_the_shipped_table_covers_esconv(shared_data):
    points = targets(all_dialogues(str(shared_data / "esconv")), 0)
    assert sum(not intention for intention in IntentionSource(Config(), cache=False)(points)) == 48
    assert BUILT_IN["esconv"].stat().st_size < 1e6
