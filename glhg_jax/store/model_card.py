"""The README of a model that was exported for other libraries. It holds nothing of the corpus."""

from pathlib import PurePath

from glhg_jax.base.hub import is_hub_name
from glhg_jax.data.template import INTENTION, SITUATION
from glhg_jax.store.manifest import Manifest

_CAUTION = """\
This is a research model for emotional support conversation. It is not a therapist, and its replies can be wrong or
harmful. The crisis guard of glhg_jax is not part of these weights.

The licences of the backbone and of the training corpus apply. ESConv's is CC BY-NC 4.0, for academic research only.
"""


def public_name(name: str) -> str:
    """A path keeps only its last part."""
    return name.partition("@")[0] if is_hub_name(name) else PurePath(name).name


def _loading(manifest: Manifest, layout: str, backbone: str) -> str:
    kind = "AutoModelForCausalLM" if manifest.architecture.decoder_only else "AutoModelForSeq2SeqLM"
    lines = [f"from transformers import {kind}, AutoTokenizer", ""]
    if layout == "peft":
        model = f"PeftModel.from_pretrained({kind}.from_pretrained({backbone!r}), folder)"
        lines = ["from peft import PeftModel", *lines, f"model = {model}"]
    else:
        lines.append(f"model = {kind}.from_pretrained(folder)")
    return "\n".join([*lines, "tokenizer = AutoTokenizer.from_pretrained(folder)"])


def _input(manifest: Manifest) -> list[str]:
    data, model, tokenizer = manifest.config.data, manifest.config.model, manifest.tokenizer
    if not tokenizer.template:
        parts = ["situation"] * model.use_situation + ["intention"] * model.use_intention
        before = f"Before that come the {' and the '.join(parts)}, each between those two tokens."
        return [
            f"The encoder reads the start token ({tokenizer.start}) and the newest turns, each followed by the end"
            f" token ({tokenizer.end}), up to {data.history_length} tokens.",
            *[before] * bool(parts and model.reasoner == "none"),
            f"The decoder starts from the ids {list(manifest.architecture.prefix)}.",
        ]
    templated = model.chat_template and tokenizer.template.supporter.opening
    layout = "the backbone's chat template" if templated else "the end token after every message"
    noted = model.use_intention and model.reasoner == "none"
    return [
        f"The prompt uses {layout}, with the seeker as the user, up to {data.history_length} tokens.",
        *[f"The system message starts with: {model.instruction}"] * bool(model.instruction),
        *[f"A situation goes into the system message, after `{SITUATION!r}`."] * model.use_situation,
        *[f"An intention is a last system message, after `{INTENTION!r}`."] * noted,
    ]


def model_card(manifest: Manifest, layout: str, backbone: str, left_out: str) -> str:
    """`backbone` is empty for a model that was trained from scratch."""
    config = manifest.config
    header = [f"library_name: {layout}", *[f"base_model: {backbone}"] * is_hub_name(backbone), "tags: [glhg]"]
    origin = f"from `{backbone}`" if backbone else "from scratch"
    summary = f"Trained with glhg_jax {origin}, on `{public_name(config.data.source)}`."
    if left_out:
        summary += f" It lacks the {left_out} that it was trained with, so its replies and scores differ."
    sections = [
        "\n".join(["---", *header, "---"]),
        f"# An emotional support {'adapter' if layout == 'peft' else 'model'}",
        summary,
        f"## Loading\n\n```python\n{_loading(manifest, layout, backbone)}\n```",
        "## Input\n\n" + "\n".join(f"- {line}" for line in _input(manifest)),
        f"## Limits\n\n{_CAUTION}",
    ]
    return "\n\n".join(sections)
