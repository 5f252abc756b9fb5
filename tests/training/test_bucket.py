import json

import pytest

from tests.commands import losses, run
from tests.stand_in_bucket import stand_in_bucket
from tests.tiny import FLAGS


@pytest.mark.slow
def test_a_run_in_a_bucket_trains_recovers_and_exports(tiny_run):
    flags = [*FLAGS, "--workdir=gs://bucket/run", "--config.train.test=false"]
    with stand_in_bucket() as (bucket, env):
        run("train", *flags, env=env)
        steps = {name.split("/")[2] for name in bucket.objects if name.startswith("run/checkpoints/")}
        assert steps - {""} == {"6", "8", "12"}
        del bucket.objects["run/checkpoints/12/commit_success.txt"]  # As a kill during that save leaves it.
        bucket.put("run/checkpoints/8/_CHECKPOINT_METADATA", b"{")
        _, err = run("train", *flags, env=env)
        assert "checkpoint of step 8 is damaged" in err
        assert "Resuming from step 6" in err
        rows = map(json.loads, bucket.objects["run/metrics.jsonl"].splitlines())
        assert [(row["step"], row["loss"]) for row in rows] == list(losses(tiny_run).items())
        assert "run/.lease" not in bucket.objects
        run("export", "--workdir=gs://bucket/run", "--output=gs://bucket/export", env=env)
        scores = json.loads(run("evaluate", "--workdir=gs://bucket/export", env=env)[0])
        assert scores == pytest.approx(json.loads((tiny_run / "test_metrics.json").read_text()))
