"""Tiny decoder-only checkpoints, as transformers writes them."""

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.inference.predictor import Predictor
from glhg_jax.store.state import abstract_params, make_params
from glhg_jax.training.origin import new_model
from tests.tiny import CONFIG

CHAT_ML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
CHAT_ML += "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
_LLAMA = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
_STRETCHED = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
_STRETCHED |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
FAMILIES = {
    "gpt2": ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 4}),
    "llama": ("llama", _LLAMA | {"num_key_value_heads": 2, "tie_word_embeddings": True}),
    "llama3": ("llama", _LLAMA | {"rope_parameters": _STRETCHED, "tie_word_embeddings": False}),
}
SETTINGS = {"data.history_length": 160, "model.graph_width": 16, "model.graph_tokens": 24}


def write_checkpoint(folder, name, seed=0):
    """Gives the PyTorch model and tokenizer. GPT-2's has no chat template."""
    family, sizes = FAMILIES[name]
    learnt = ByteLevelBPETokenizer()
    texts = [turn.text for dialogue in load_corpus("sample")["train"] for turn in dialogue.turns]
    marks = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    learnt.train_from_iterator(texts, 500, special_tokens=marks, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=learnt._tokenizer, eos_token=marks[0])
    tokenizer.chat_template = None if family == "gpt2" else CHAT_ML
    tokenizer.save_pretrained(folder)
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, vocab_size=500, bos_token_id=0, eos_token_id=0, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for path, tensor in model.named_parameters():
            tensor.normal_(float(tensor.ndim == 1 and path.endswith("weight")), 0.2)
    model.save_pretrained(folder)
    return model, tokenizer


def open_backbone(folder, settings):
    """An untrained model on that backbone."""
    corpus, mesh = load_corpus("sample"), make_mesh()
    config = CONFIG.updated(SETTINGS | {"model.backbone": str(folder)} | settings)
    manifest, weights = new_model(config, corpus, targets(corpus["train"], 0), mesh)
    model = manifest.model()
    return Predictor(manifest, make_params(model, abstract_params(model, mesh), weights), mesh)
