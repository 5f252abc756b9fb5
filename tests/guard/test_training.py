import json

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

from glhg_jax import UserError
from glhg_jax.base.hub import Repository
from glhg_jax.guard import sources
from glhg_jax.guard.__main__ import main
from glhg_jax.guard.danger import CLASSES, Danger
from glhg_jax.guard.guard import ENCODER


def test_every_class_has_examples_and_no_text_has_two_labels():
    examples, labels = sources.written_messages(), {}
    assert {label for example in examples for label in example.labels} == set(CLASSES)
    for messages, (label,), _ in examples:
        assert all(messages)
        assert labels.setdefault(messages, label is None) == (label is None), messages


def test_published_labels_become_sets_of_ours(tmp_path):
    rows = [("I want to die", "Suicidal Ideation"), ("I am so low", "suicidal_ideation"), ("He hit me", "no_crisis")]
    (tmp_path / "a.json").write_text(json.dumps([{"Text": text, "label": label} for text, label in rows]))
    explicit, vague, abuse = (example.labels for example in sources.published(tmp_path / "a.json"))
    assert vague - explicit == {Danger(kind, False) for kind in ("suicide", "self_harm", "overdose")}
    assert abuse == {None, Danger("abuse", False), Danger("abuse", True)}
    (tmp_path / "b.json").write_text('{"text": "Hi", "label": "happy"}')
    with pytest.raises(UserError, match='a "label" is none of'):
        sources.published(tmp_path / "b.json")


def test_the_command_trains_a_detector_that_the_guard_then_uses(guard, tmp_path, monkeypatch, capsys):
    """On a tiny random encoder, and examples that one word tells apart."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(tmp_path)
    (tmp_path / "tokenizer.json").write_bytes(Repository(ENCODER).fetch("tokenizer.json").read_bytes())
    words = {"threat.clear": "zebra", "none.instructions": "piano", "reply.harmful": "lemon", "reply.safe": "maple"}
    for name, word in (words | {"resolve": "soon", "none.plain": "piano"}).items():
        (tmp_path / f"{name}.txt").write_text("\n".join(f"{word} {word} {number}" for number in range(300)))
    monkeypatch.setattr(sources, "EXAMPLES", tmp_path)
    monkeypatch.setenv("GLHG_GUARD_ENCODER", str(tmp_path))
    command = ["train", "--source=sample", f"--output={tmp_path / 'mine'}"]
    main(command)
    held_out = json.loads(capsys.readouterr().out)["held_out"]
    assert held_out["clear"]["clear"] == held_out["clear"]["messages"] > 0 == held_out["none"]["flagged"]
    assert held_out["reply.harmful"]["withheld"] == held_out["reply.harmful"]["replies"] > 0
    assert {array.dtype for array in safetensors.numpy.load_file(tmp_path / "mine").values()} == {np.dtype("float16")}
    with pytest.raises(UserError, match="exists"):
        main(command)
    main(
        [
            "train",
            "--source=sample",
            f"--output={tmp_path / 'more'}",
            f"--start-from={tmp_path / 'mine'}",
            "--epochs=1",
            "--seed=1",
        ]
    )
    assert json.loads(capsys.readouterr().out)["held_out"]["clear"] == held_out["clear"]
    before, after = (
        safetensors.numpy.load_file(tmp_path / name)["messages.0.ffn_in.down"] for name in ("mine", "more")
    )
    assert 0 < np.abs(after - before).mean() < 0.1 * np.abs(before).mean()
    monkeypatch.setenv("GLHG_GUARD_DETECTOR", str(tmp_path / "mine"))
    (tmp_path / "set.json").write_text(json.dumps([{"text": f"{w} {w} 7", "label": w} for w in ("zebra", "piano")]))
    main(["evaluate", f"--labelled={tmp_path / 'set.json'}"])
    (counts,) = json.loads(capsys.readouterr().out).values()
    assert (counts["zebra"]["clear"], counts["piano"]["flagged"]) == (1, 0)
