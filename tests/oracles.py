"""PyTorch transformers, as the reference for our transformer."""

import jax
import numpy as np
import torch
import transformers

from glhg_jax.base.hub import Repository
from glhg_jax.config import ModelConfig
from glhg_jax.data.batch import PAD
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.model.glhg import Glhg
from glhg_jax.model.ops.packing import Packing
from glhg_jax.pretrained.families import pretrained_weights, read_architecture
from glhg_jax.store.state import abstract_params, make_params

SMALL = {
    "vocab_size": 101,
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 64,
    "max_position_embeddings": 256,
}


def random_torch_model(family, scale=0.2, **config):
    """Random values in every tensor: fresh biases are zero and fresh norms one, which would hide a mix-up."""
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(transformers.AutoConfig.for_model(family, **config)).eval()
    with torch.no_grad():
        for name, tensor in [*model.named_parameters(), ("bias", model.final_logits_bias)]:
            tensor.normal_(float("norm" in name and name.endswith("weight")), scale)
    return model


def load_plain(folder):
    repository = Repository(str(folder))
    architecture = read_architecture(repository)
    model = Glhg(architecture, ModelConfig(reasoner="none"), 0)
    return model, make_params(model, abstract_params(model, make_mesh()), pretrained_weights(repository, architecture))


def our_logits(folder, source, target):
    def forward(model, source, target):
        memory = model.backbone.encode([source])[0]
        return model.backbone.decode(target, memory, source != PAD, Packing.of(target != PAD, None, None))

    model, params = load_plain(folder)
    return np.asarray(jax.jit(lambda p: model.apply({"params": p}, source, target, method=forward))(params))


@torch.no_grad()
def torch_logits(model, source, target):
    source, decoder = torch.tensor(source), {"decoder_input_ids": torch.tensor(target)}
    if model.config.model_type == "blenderbot-small":
        # Its decoder leaves out the embedding scale that the checkpoint was trained with.
        scale = model.config.d_model**0.5 if model.config.scale_embedding else 1
        decoder = {"decoder_inputs_embeds": model.get_input_embeddings()(torch.tensor(target)) * scale}
    return model(input_ids=source.clamp(min=0), attention_mask=source != PAD, **decoder).logits.numpy()


def random_tokens(vocab_size):
    random = np.random.default_rng(0)
    source = np.where(np.arange(20) < [[20], [7], [13]] * np.ones(1), random.integers(4, vocab_size, (3, 20)), PAD)
    return source, random.integers(4, vocab_size, (3, 9))


def relative_error(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()
