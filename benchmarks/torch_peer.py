"""The PyTorch baseline that glhg_jax is timed against: GLHG built from transformers' BlenderBot-small.

    python torch_peer.py ROW MODE ROUNDS

Prints the row's milliseconds. Weights are random. `graphed-bf16` is torch.compile with the whole step in a CUDA graph.
"""

import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
from harness import median_ms
from shapes import END_BIAS, SHAPE, Row
from torch import nn
from transformers import BlenderbotSmallConfig, BlenderbotSmallForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

CONTEXT, SITUATION, INTENTION, RESPONSE = 128, 48, 16, 40
LAST_UTTERANCE, GRAPH_LAYERS, PROBLEM_TYPES = 24, 2, 12
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CONFIG = BlenderbotSmallConfig(**SHAPE)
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
        self.lm.final_logits_bias[0, CONFIG.eos_token_id] = END_BIAS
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


def milliseconds(work: Callable[[], object], calls: int, rounds: int) -> float:
    def back_to_back(_: int) -> None:
        for _ in range(calls):
            work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    return median_ms(back_to_back, rounds, 2 if DEVICE == "cuda" else 1) / calls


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


def time_training(mode: str, size: int, rounds: int) -> float:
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
def time_generation(mode: str, row: Row, rounds: int) -> float:
    model = Glhg().to(DEVICE, torch.bfloat16 if mode.endswith("bf16") else torch.float32).eval()
    batch = random_batch(row.dialogues)
    sampling = {"do_sample": True, "temperature": 0.7, "top_p": 0.9, "top_k": 0, "num_return_sequences": row.candidates}
    search = {"num_beams": row.candidates} if row.job == "beam" else sampling

    def generate() -> None:
        nodes, mask = model.nodes(batch)
        model.lm.generate(
            encoder_outputs=BaseModelOutput(last_hidden_state=nodes),
            attention_mask=mask,
            min_new_tokens=row.shortest,
            max_new_tokens=RESPONSE,
            no_repeat_ngram_size=3,
            **search,
        )

    return milliseconds(generate, 1, rounds)


def main(name: str, mode: str, rounds: str) -> None:
    torch.manual_seed(0)
    row = Row.named(name)
    print(
        time_training(mode, row.dialogues, int(rounds))
        if row.job == "train"
        else time_generation(mode, row, int(rounds))
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
