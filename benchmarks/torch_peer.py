"""The PyTorch baseline that glhg_jax is timed against: GLHG built from transformers' BlenderBot-small.

Weights are random (timing does not depend on them). Prints one JSON line per measurement.
`graphed-bf16` (GPU only) is the strongest mode: torch.compile with the whole step in one CUDA graph.

    python torch_peer.py train    --mode eager-fp32 compiled-bf16 graphed-bf16 --batch 16 128
    python torch_peer.py generate --mode eager-bf16 --batch 1 64 --beams 1 10
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn
from transformers import BlenderbotSmallConfig, BlenderbotSmallForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

CONTEXT, SITUATION, INTENTION, RESPONSE = 128, 48, 16, 40
LAST_UTTERANCE, GRAPH_LAYERS, PROBLEM_TYPES = 24, 2, 12
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CONFIG = BlenderbotSmallConfig(vocab_size=54944, scale_embedding=True, forced_eos_token_id=None)
Batch = dict[str, torch.Tensor]


class GraphLayer(nn.Module):
    """Single-head graph attention over a dense adjacency mask, with a residual connection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 2, bias=False)

    def forward(self, nodes: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        messages = self.project(nodes)
        receiver, sender = self.score(messages).unbind(-1)
        logits = F.leaky_relu(receiver[:, :, None] + sender[:, None, :], 0.2)
        return nodes + F.elu(logits.masked_fill(~adjacency, -1e4).softmax(-1) @ messages)


class Glhg(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lm = BlenderbotSmallForConditionalGeneration(CONFIG)
        width = CONFIG.d_model
        self.graph = nn.ModuleList(GraphLayer(width) for _ in range(GRAPH_LAYERS))
        self.classify = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, PROBLEM_TYPES))

    def encode(self, ids: torch.Tensor) -> torch.Tensor:
        return self.lm.model.encoder(input_ids=ids, attention_mask=ids != 0).last_hidden_state

    def pool(self, ids: torch.Tensor) -> torch.Tensor:
        return self.encode(ids).masked_fill((ids == 0)[..., None], -1e4).amax(1, keepdim=True)

    def nodes(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        parts = [self.pool(batch["situation"]), self.encode(batch["context"]), self.pool(batch["intention"])]
        nodes = torch.cat(parts, 1)
        for layer in self.graph:
            nodes = layer(nodes, batch["adjacency"])
        return nodes, F.pad(batch["context"] != 0, (1, 1), value=True)

    def forward(self, batch: Batch) -> torch.Tensor:
        nodes, mask = self.nodes(batch)
        response = batch["response"]
        logits = self.lm(
            encoder_outputs=BaseModelOutput(last_hidden_state=nodes),
            attention_mask=mask,
            decoder_input_ids=F.pad(response[:, :-1], (1, 0), value=1),
            use_cache=False,
        ).logits
        generation = F.cross_entropy(logits.flatten(0, 1), response.flatten(), ignore_index=0)
        return 0.5 * generation + 0.5 * F.cross_entropy(self.classify(nodes[:, 0]), batch["problem"])


def random_batch(size: int) -> Batch:
    def tokens(width: int) -> torch.Tensor:
        lengths = torch.randint(width // 3, width + 1, (size, 1))
        return torch.randint(4, CONFIG.vocab_size, (size, width)) * (torch.arange(width) < lengths)

    batch = {
        "context": tokens(CONTEXT),
        "situation": tokens(SITUATION),
        "intention": tokens(INTENTION),
        "response": tokens(RESPONSE),
        "problem": torch.randint(PROBLEM_TYPES, (size,)),
    }
    real = F.pad(batch["context"] != 0, (1, 1), value=True)
    adjacency = real[:, :, None] & real[:, None, :]
    earlier = torch.arange(CONTEXT) < (batch["context"] != 0).sum(1, keepdim=True) - LAST_UTTERANCE
    adjacency[:, -1, 1:-1] &= ~earlier
    adjacency[:, 1:-1, -1] &= ~earlier
    return {name: value.to(DEVICE) for name, value in {**batch, "adjacency": adjacency}.items()}


def milliseconds(work: Callable[[], object], calls: int, rounds: int) -> dict[str, float]:
    """First-call time, then the median over `rounds` of `calls` back-to-back calls."""

    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start) / count

    first = timed(1)
    if DEVICE == "cuda":
        timed(min(calls, 3))
    return {"first_ms": round(first, 1), "ms": round(statistics.median(timed(calls) for _ in range(rounds)), 2)}


def as_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    """Captures a whole training step, optimizer included, so that replays cost no Python time."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def time_training(mode: str, size: int, rounds: int) -> dict[str, float]:
    model = Glhg().to(DEVICE).train()
    graphed = mode.startswith("graphed")
    optimizer = torch.optim.AdamW(model.parameters(), 3e-5, betas=(0.9, 0.99), fused=True, capturable=graphed)
    compile_mode = {"compiled-bf16": "reduce-overhead", "graphed-bf16": "default"}.get(mode)
    forward = torch.compile(model, mode=compile_mode, dynamic=False) if compile_mode else model
    batch = random_batch(size)

    def step() -> None:
        torch.compiler.cudagraph_mark_step_begin()
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=mode.endswith("bf16"), cache_enabled=not graphed):
            loss = forward(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    return milliseconds(as_cuda_graph(step) if graphed else step, 10 if DEVICE == "cuda" else 1, rounds)


@torch.inference_mode()
def time_generation(mode: str, size: int, beams: int, rounds: int) -> dict[str, float]:
    model = Glhg().to(DEVICE, torch.bfloat16 if mode.endswith("bf16") else torch.float32).eval()
    batch = random_batch(size)
    search = {"num_beams": beams} if beams else {"do_sample": True, "temperature": 0.7, "top_p": 0.9, "top_k": 0}

    def generate() -> None:
        nodes, mask = model.nodes(batch)
        model.lm.generate(
            encoder_outputs=BaseModelOutput(last_hidden_state=nodes),
            attention_mask=mask,
            min_new_tokens=RESPONSE,
            max_new_tokens=RESPONSE,
            no_repeat_ngram_size=3,
            **search,
        )

    return milliseconds(generate, 1, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["train", "generate"])
    modes = ["eager-fp32", "eager-bf16", "compiled-bf16", "graphed-bf16"]
    parser.add_argument("--mode", nargs="+", choices=modes, default=["eager-bf16"])
    parser.add_argument("--batch", nargs="+", type=int, default=[16])
    parser.add_argument("--beams", nargs="+", type=int, default=[10], help="0 samples instead")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.job == "generate" and not all(mode.startswith("eager") for mode in args.mode):
        parser.error("generate has eager modes only")
    torch.manual_seed(0)
    for mode in args.mode:
        for size in args.batch:
            row = {"job": args.job, "device": DEVICE, "mode": mode, "batch": size}
            if args.job == "train":
                print(json.dumps(row | time_training(mode, size, args.rounds)), flush=True)
                continue
            for beams in args.beams:
                print(json.dumps(row | {"beams": beams} | time_generation(mode, size, beams, args.rounds)), flush=True)


if __name__ == "__main__":
    main()
