import json

import pytest
from flax.traverse_util import flatten_dict

from glhg_jax.base import shipped
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.guard.detector import SHIPPED
from glhg_jax.pretrained.weight_files import read_safetensors
from glhg_jax.store.saved import read_manifest
from glhg_jax.store.state import abstract_params, divided


def test_the_weights_stay_within_30_mb():
    assert sum(file.stat().st_size for file in [SHIPPED, *shipped.FOLDER.rglob("*.safetensors")]) <= 30e6


@pytest.mark.parametrize("folder", [shipped.SUPPORTER, shipped.INTENTION_MODEL], ids=lambda folder: folder.name)
def test_an_adapter_fits_its_config_and_pins_its_backbone(folder):
    manifest = read_manifest(folder, {})
    trained, _ = divided(manifest.model(), abstract_params(manifest.model(), make_mesh()))
    stored = {name: tensor.shape for name, tensor in read_safetensors(folder / "model.safetensors").items()}
    assert stored == {name: leaf.shape for name, leaf in flatten_dict(trained, sep="/").items()}
    assert len(manifest.base.revision) == 40
    assert not any(path.startswith("/") for path in manifest.config.paths())
    assert all((folder / name).exists() for name in json.loads((folder / "export.json").read_text())["files"])
