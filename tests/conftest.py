import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

gc.set_threshold(100_000)  # As the commands do.
# Set before JAX is imported. Workers and subprocesses inherit the folder, and so share compiled programs.
os.environ["JAX_PLATFORMS"] = "cpu"
# Tiny models spend their time compiling.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_disable_hlo_passes=fusion-wrapper")
if "GLHG_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="glhg-tests-")
    os.environ["GLHG_TEST_CACHE"] = _cache.name
os.environ["GLHG_CACHE"] = os.environ["GLHG_TEST_CACHE"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _compilation_cache():
    from glhg_jax.devices.runtime import use_compilation_cache

    use_compilation_cache()


@pytest.fixture(scope="session")
def shared_data():
    """Public data that is not part of the project; docs/development.md describes the folder."""
    folder = Path(os.environ.get("GLHG_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}")
    return folder


@pytest.fixture(scope="session")
def bart_base():
    """The folder of the real facebook/bart-base."""
    from glhg_jax.base.hub import MissingFileError, Repository

    try:
        files = [
            Repository("facebook/bart-base").fetch(n) for n in ("config.json", "model.safetensors", "tokenizer.json")
        ]
    except MissingFileError as error:
        pytest.skip(str(error))
    return files[0].parent


@pytest.fixture(scope="session")
def guard():
    """The guard as shipped, on the real sentence encoder."""
    from glhg_jax.base.hub import MissingFileError, Repository
    from glhg_jax.guard.guard import ENCODER, Guard

    try:
        Repository(ENCODER).fetch("model.safetensors")
    except MissingFileError as error:
        pytest.skip(str(error))
    return Guard.load()


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run of the tiny config, which tests must not change."""
    from glhg_jax.studies.experiment import run_experiment
    from tests.tiny import CONFIG

    workdir = tmp_path_factory.mktemp("tiny") / "run"
    run_experiment(CONFIG, workdir)
    return workdir


@pytest.fixture(scope="session")
def server(tiny_run, guard):
    """The address of a real `serve` process, whose logs must stay free of what is said to it."""
    from tests.commands import start

    process = start("serve", f"--workdir={tiny_run}", "--port=0", "--select=consensus", "--config.decode.samples=3")
    try:
        ready = process.stdout.readline()
        assert ready.startswith("Ready on http://127.0.0.1:"), process.communicate()[1]
        yield ready.split()[-1]
    finally:
        process.terminate()
    out, err = process.communicate(timeout=30)
    assert "job" not in out + err
