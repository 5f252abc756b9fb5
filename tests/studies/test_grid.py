import json
import shutil

import pytest

from glhg_jax import grid
from glhg_jax.base.errors import UserError
from glhg_jax.base.files import locate
from glhg_jax.config import Config
from glhg_jax.data.corpus import corpus_digest, load_corpus
from glhg_jax.studies.evaluation import Examples
from glhg_jax.studies.jobs import run_each
from glhg_jax.studies.results import Result, origin_of
from glhg_jax.studies.variants import ABLATIONS, BASELINES, ESCONV_DIGEST, VARIANTS, usual_variants, variant_named
from tests.commands import contents, json_rows, losses
from tests.tiny import CONFIG, FLAGS

CELLS = ["--variants", "glhg", "transformer", "--seeds", "0", "1"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("grid")
    grid.main([*FLAGS, f"--workdir={workdir}", *CELLS])
    return workdir


def summary(workdir, name, seed):
    return json.loads((workdir / "results" / name / f"seed-{seed}" / "metrics.json").read_text())


def test_a_cell_is_the_run_that_train_makes(finished, tiny_run):
    assert losses(finished / "runs/glhg/seed-0") == losses(tiny_run) != losses(finished / "runs/glhg/seed-1")
    assert summary(finished, "glhg", 0)["metrics"] == json.loads((tiny_run / "test_metrics.json").read_text())
    assert [row["step"] for row in summary(finished, "glhg", 0)["validations"]] == [6, 12]


def test_tables_hold_means_over_seeds_and_their_differences(finished):
    tables = json.loads((finished / "results/tables.json").read_text())
    assert sorted(path.name for path in (finished / "runs").iterdir()) == ["glhg", "plain"]  # One model, two names.
    assert list(tables) == ["glhg", "plain", "transformer"]
    for score in ("ppl", "bleu_2", "distinct_2", "rouge_l"):
        glhg, plain = (sum(summary(finished, n, s)["metrics"][score] for s in (0, 1)) / 2 for n in ("glhg", "plain"))
        assert tables["glhg"][score]["value"] == pytest.approx(glhg, rel=1e-5)
        assert tables["plain"][score]["difference"] == pytest.approx(plain - glhg, abs=1e-3)
    page = (finished / "results/tables.md").read_text()
    assert f"| GLHG, 2 seeds | {tables['glhg']['ppl']['value']:.2f} [" in page
    assert "paper" not in page  # The sample is not ESConv.


def test_results_hold_no_corpus_text_and_no_path(finished):
    published = b"".join(contents(finished / "results").values()).decode()
    texts = {text for d in load_corpus("sample")["test"] for text in (d.situation, *(t.text for t in d.turns))}
    assert not [text for text in texts if text in published]
    assert str(finished) not in published
    dialogues = json_rows(finished / "results/glhg/seed-0/dialogues.jsonl")
    metrics = summary(finished, "glhg", 0)["metrics"]
    total = sum(row["examples"] * row["rouge_l"] for row in dialogues)
    assert total / metrics["examples"] == pytest.approx(metrics["rouge_l"], abs=1e-4)


def test_results_alone_make_the_tables_again(finished, tmp_path, capsys):
    results = shutil.copytree(finished / "results", tmp_path / "kept")
    (results / "tables.md").unlink()
    grid.main([*FLAGS, f"--workdir={tmp_path / 'none'}", f"--results={results}", "--variants=glhg"])
    assert capsys.readouterr().out == (finished / "results/tables.md").read_text()
    assert contents(results) == contents(finished / "results")
    assert not (tmp_path / "none").exists()


def test_a_run_that_lacks_its_result_is_scored_and_not_trained_again(finished, tmp_path):
    workdir = shutil.copytree(finished, tmp_path / "grid")
    (workdir / "results/glhg/seed-1/metrics.json").unlink()
    grid.main([*FLAGS, f"--workdir={workdir}", *CELLS])
    assert contents(workdir / "results") == contents(finished / "results")
    assert contents(workdir / "runs/glhg/seed-1/checkpoints") == contents(finished / "runs/glhg/seed-1/checkpoints")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--config.train.steps=13"], "train.steps was 12 and is now 13"),
        (["--config.decode.top_p=0.5"], "decode.top_p was 0.9"),
        (["--limit=3"], "examples was"),
        (["--config.train.seed=3"], "--seeds"),
        (["--seeds", "2", "-1"], "train.seed must be"),
        (["--variants", "graph"], "one of --variants"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(finished, flags, cause):
    before = contents(finished)
    with pytest.raises(UserError, match=cause):
        grid.main([*FLAGS, f"--workdir={finished}", *flags])
    assert contents(finished) == before


def test_shortened_replies_are_noticed(finished, tmp_path):
    results = shutil.copytree(finished / "results", tmp_path / "results")
    replies = results / "glhg/seed-0/replies.jsonl"
    replies.write_text("".join(replies.read_text().splitlines(keepends=True)[1:]))
    with pytest.raises(UserError, match="is damaged"):
        grid.main([*FLAGS, f"--workdir={tmp_path}", "--variants=glhg"])


def test_a_result_from_other_starting_weights_of_the_same_name_is_refused(finished, tmp_path):
    examples = Examples.of(load_corpus("sample"), "test", 0, 0)
    first, second = (
        origin_of(CONFIG.updated({"train.init_from": finished / f"runs/{name}/seed-0"}), examples)
        for name in ("glhg", "plain")
    )
    result = Result(locate(tmp_path))
    result.write(first, {}, json_rows(finished / "runs/glhg/seed-0/test_replies.jsonl"))
    result.refuse_if_different(first)
    with pytest.raises(UserError, match=r"the content of train\.init_from"):
        result.refuse_if_different(second)


def test_jobs_all_run_and_a_failure_is_named(tmp_path):
    (tmp_path / "in.json").write_text("[1]")
    jobs = {
        name: [str(tmp_path / source), str(tmp_path / name)] for name, source in {"a": "no", "b": "in.json"}.items()
    }
    with pytest.raises(UserError, match=r"^a: .*No such file"):
        run_each("json.tool", jobs, 1)
    assert json.loads((tmp_path / "b").read_text()) == [1]


def test_the_variants_are_different_models():
    configs = {name: variant_named(name).config(Config(), 0) for name in VARIANTS.names}
    assert sorted(configs) == sorted(["glhg", *BASELINES, *ABLATIONS])
    assert len(set(configs.values())) == len(configs)
    assert {variant_named(name).config(CONFIG, 0).model.backbone for name in usual_variants(CONFIG)} == {"scratch"}
    assert configs["glhg"] == Config()
    scratch = configs["transformer"]
    assert (scratch.model.backbone, scratch.train.learning_rate, scratch.data) == ("scratch", 2e-3, Config().data)
    assert variant_named("transformer").config(CONFIG, 0) == variant_named("plain").config(CONFIG, 0)


def test_esconv_is_recognised(shared_data):
    assert corpus_digest(load_corpus(str(shared_data / "esconv"))) == ESCONV_DIGEST
