"""The class behind each value of `model.generator`."""

from glhg_jax.base.errors import require
from glhg_jax.config import GENERATORS
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.baselines.dialogue_gcn import DialogueGcn
from glhg_jax.model.baselines.mime import Mime
from glhg_jax.model.baselines.moel import Moel
from glhg_jax.model.baselines.recurrent import EncDec, Hred
from glhg_jax.model.decoder_only import DecoderOnlyGlhg
from glhg_jax.model.generator import Generator
from glhg_jax.model.glhg import Glhg
from glhg_jax.model.guided import GuidedGlhg

_BUILT_IN = {
    "glhg": Glhg,
    "guided": GuidedGlhg,
    "dialogue-gcn": DialogueGcn,
    "moel": Moel,
    "mime": Mime,
    "encdec": EncDec,
    "hred": Hred,
}


def generator_type(name: str, shape: Architecture) -> type[Generator]:
    if name in GENERATORS.added:
        return GENERATORS.added[name].value
    require(name == "glhg" or not shape.decoder_only, f"model.generator={name} needs a backbone with an encoder")
    return DecoderOnlyGlhg if shape.decoder_only else _BUILT_IN[name]
