"""Maps a transformers checkpoint onto our transformer's architecture and parameters, and back."""

from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import read_records
from glhg_jax.base.hub import Repository
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.generator import Weights
from glhg_jax.pretrained import bart, gpt2, llama
from glhg_jax.pretrained.mapping import Arrays, readers
from glhg_jax.pretrained.weight_files import read_tensors

# By `model_type`. Each module has `architecture`, `weights_of`, `as_stored` and `rules`.
_FAMILIES: dict[str, Any] = {"blenderbot-small": bart, "bart": bart, "blenderbot": bart, "gpt2": gpt2, "llama": llama}


def read_architecture(repository: Repository) -> Architecture:
    """From config.json itself: a transformers config is slow to import, and makes up the sizes that the file lacks."""
    config, where = read_records(repository.fetch("config.json"))[0][1], repository.name
    family = str(config.get("model_type"))
    require(family in _FAMILIES, f'{where} is a "{family}" model; a backbone must be one of {", ".join(_FAMILIES)}')
    try:
        return _FAMILIES[family].architecture(config, where)
    except KeyError as error:
        raise UserError(f"{where}: config.json has no {error}") from None


def pretrained_weights(repository: Repository, architecture: Architecture) -> Weights:
    family = _FAMILIES[architecture.family]
    tensors = family.weights_of(read_tensors(repository), architecture)
    return readers(list(family.rules(architecture, tensors, repository.name)), tensors, repository.name)


def checkpoint_tensors(params: Arrays, architecture: Architecture) -> Arrays:
    """A backbone's parameters, by path, as the tensors of a checkpoint. A tied embedding is there once."""
    family = _FAMILIES[architecture.family]
    return dict(
        family.as_stored(name, array)
        for rule in family.rules(architecture, {}, "")
        for name, array in zip(rule.theirs, rule.split(params[rule.ours]), strict=True)
    )


def lora_tensors(params: Arrays, architecture: Architecture) -> Arrays:
    """A backbone's adapters under PEFT's names. Matrices that we fuse each get a copy of the first factor."""
    family, tensors = _FAMILIES[architecture.family], Arrays()
    for rule in family.rules(architecture, {}, ""):
        module = rule.ours.removesuffix("/kernel")
        if (down := params.get(f"{module}/adapter_down")) is not None:
            ups = rule.split(params[f"{module}/adapter_up"])
            for name, first, second in zip(rule.theirs, down.repeat(len(ups) // len(down), 0), ups, strict=True):
                stem = "base_model.model." + family.as_stored(name, second)[0].removesuffix(".weight")
                tensors |= {f"{stem}.lora_A.weight": first.T, f"{stem}.lora_B.weight": second}
    return tensors
