"""The peers' side of a row of supporter.py: CTranslate2, and transformers with PEFT. Prints its milliseconds.

python supporter_peers.py ROW CORPUS BACKBONE TYPE
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import ctranslate2
import peft
import torch
import transformers
from harness import median_ms
from shapes import LONGEST, MESSAGES, SAMPLES

Messages = list[dict[str, str]]


def _read(corpus: str, split: str) -> list[Messages]:
    return [json.loads(line)["messages"] for line in Path(corpus, f"{split}.jsonl").read_text().splitlines()]


def _ids(tokenizer: Any, messages: Messages, *, cue: bool = False) -> list[int]:
    return tokenizer.apply_chat_template(messages, add_generation_prompt=cue)["input_ids"] if messages else []


def chat_turn(corpus: str, backbone: str, kind: str) -> float:
    """The earlier turns are a static prompt, which is cached before the clock starts."""
    if not (folder := Path(corpus).with_name("ctranslate2")).exists():
        ctranslate2.converters.TransformersConverter(backbone).convert(str(folder))
    tokenizer, messages = transformers.AutoTokenizer.from_pretrained(backbone), _read(corpus, "validation")[0]
    generator = ctranslate2.Generator(str(folder), compute_type=kind, intra_threads=os.cpu_count() or 1)
    options = {"sampling_topk": 50, "sampling_topp": 0.9, "sampling_temperature": 0.5, "no_repeat_ngram_size": 4}
    options |= {"num_hypotheses": SAMPLES, "min_length": LONGEST, "max_length": LONGEST, "return_scores": True}
    times = []
    for count in MESSAGES[1:]:
        known = len(_ids(tokenizer, messages[: count - 2]))
        prompt = tokenizer.convert_ids_to_tokens(_ids(tokenizer, messages[:count], cue=True))
        cached = {"static_prompt": prompt[:known], "include_prompt_in_result": False}
        generator.generate_batch([prompt[known:]], max_length=1, **cached)
        begun = time.perf_counter()
        generator.generate_batch([prompt[known:]], **options, **cached)
        times.append(1e3 * (time.perf_counter() - begun))
    return statistics.median(times)


def _with_labels(tokenizer: Any, messages: Messages) -> tuple[torch.Tensor, torch.Tensor]:
    """A dialogue's tokens, and the places of those in its replies."""
    places = [
        place
        for index, message in enumerate(messages)
        if index and message["role"] == "assistant"
        for place in range(
            len(_ids(tokenizer, messages[:index], cue=True)), len(_ids(tokenizer, messages[: index + 1]))
        )
    ]
    return torch.tensor(_ids(tokenizer, messages)), torch.tensor(places)


def adapter_epoch(corpus: str, backbone: str, kind: str) -> float:
    """One dialogue a step, so that nothing is padded, and with logits for the replies alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    frozen = transformers.AutoModelForCausalLM.from_pretrained(backbone, dtype=getattr(torch, kind))
    model = peft.get_peft_model(frozen, peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")).train()
    optimizer = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], 5e-4, fused=True)
    dialogues = [_with_labels(tokenizer, messages) for messages in _read(corpus, "train")]

    def epoch(_: int) -> None:
        for tokens, places in dialogues:
            logits = model(tokens[None], logits_to_keep=places - 1, use_cache=False).logits[0]
            torch.nn.functional.cross_entropy(logits.float(), tokens[places]).backward()
            optimizer.step()
            optimizer.zero_grad()

    return median_ms(epoch, 1)


if __name__ == "__main__":
    print({"chat_turn": chat_turn, "adapter_epoch": adapter_epoch}[sys.argv[1]](*sys.argv[2:]))
