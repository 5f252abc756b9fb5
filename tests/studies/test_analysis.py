import dataclasses
import json
import math

import pytest

from glhg_jax import Supporter, analyse
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.inference.likelihood import likelihood_metrics


def loss(supporter, dialogues):
    _, batch = supporter.inputs(targets(dialogues, 0))
    return math.log(likelihood_metrics(supporter.predictor.manifest, batch, supporter.predictor.score(batch))[0]["ppl"])


def test_a_change_is_that_of_scoring_the_corpus_without_the_input(tiny_run, capsys):
    analyse.main([f"--workdir={tiny_run}"])
    found, supporter = json.loads(capsys.readouterr().out), Supporter.load(tiny_run)
    assert list(found) == ["loss", "no_situation", "another_situation", "no_intention", "no_graph", "no_older_history"]
    dialogues = load_corpus("sample")["validation"]
    whole, bare = loss(supporter, dialogues), loss(supporter, [dataclasses.replace(d, situation="") for d in dialogues])
    assert found["loss"]["value"] == pytest.approx(whole, abs=1e-6)
    assert found["no_situation"]["value"] == pytest.approx(bare - whole, abs=1e-6)
    assert all(low < row["value"] < high for row in found.values() for low, high in [row["interval"]])
