"""A pretrained BERT sentence encoder, on our transformer layer, over passages that are packed into rows."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import tokenizers
from flax.traverse_util import unflatten_dict
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import read_records, read_text
from glhg_jax.base.hub import Repository
from glhg_jax.data.batch import PAD
from glhg_jax.guard.passages import LONGEST, Passage
from glhg_jax.model.architecture import Architecture
from glhg_jax.model.ops.attention import attention, split_heads
from glhg_jax.model.ops.dropout import Seeds, branch, mix
from glhg_jax.model.transformer.layers import Hidden, Layer
from glhg_jax.pretrained.weight_files import read_tensors

ROW = LONGEST + 2  # A passage stands between a start and an end token.
Weights = dict[str, Any]
_MODULES = {
    "self_qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "self_out": ("attention.output.dense",),
    "self_norm": ("attention.output.LayerNorm",),
    "ffn_in": ("intermediate.dense",),
    "ffn_out": ("output.dense",),
    "ffn_norm": ("output.LayerNorm",),
}


class Rows(NamedTuple):
    """`passage` says which passage each token belongs to, and is PAD in the gaps."""

    tokens: Int[Any, "rows length"]
    positions: Int[Any, "rows length"]
    passage: Int[Any, "rows length"]


def _layer_weights(tensors: dict[str, np.ndarray], index: int) -> Weights:
    flat = {}
    for ours, parts in _MODULES.items():
        for theirs, leaf in (("weight", "scale" if ours.endswith("norm") else "kernel"), ("bias", "bias")):
            flat[ours, leaf] = np.concatenate([tensors[f"encoder.layer.{index}.{p}.{theirs}"] for p in parts]).T
    return unflatten_dict(flat)


def _architecture(config: dict[str, Any]) -> Architecture:
    """A BERT layer is a BART encoder layer."""
    return Architecture(
        family="bart",
        vocab_size=config["vocab_size"],
        width=config["hidden_size"],
        positions=ROW,
        encoder_layers=config["num_hidden_layers"],
        encoder_heads=config["num_attention_heads"],
        encoder_hidden=config["intermediate_size"],
        decoder_layers=0,
        decoder_heads=0,
        decoder_hidden=0,
        activation="gelu",
        scale_embedding=False,
        dropout=config["hidden_dropout_prob"],
        attention_dropout=0.0,
        activation_dropout=0.0,
        prefix=(),
    )


@dataclass(frozen=True)
class Encoder:
    architecture: Architecture
    tokenizer: tokenizers.Tokenizer
    weights: Weights
    start: int
    separator: int

    @classmethod
    def load(cls, name: str) -> "Encoder":
        """From a folder or the hub."""
        repository = Repository(name)
        config = read_records(repository.fetch("config.json"))[0][1]
        require(config.get("model_type") == "bert", f"{name} is not a BERT model")
        vocabulary, files = read_text(repository.fetch("tokenizer.json")), read_tensors(repository)
        try:
            shape, tokenizer = _architecture(config), tokenizers.Tokenizer.from_str(vocabulary)
            start, separator = map(tokenizer.get_vocab().__getitem__, ("[CLS]", "[SEP]"))
            tensors = {key: tensor.read() for key, tensor in files.items()}
            words, positions, types = (
                tensors[f"embeddings.{table}_embeddings.weight"] for table in ("word", "position", "token_type")
            )
            weights = {
                "words": words,
                "positions": positions[:ROW] + types[0],
                "norm": (tensors["embeddings.LayerNorm.weight"], tensors["embeddings.LayerNorm.bias"]),
                "layers": [_layer_weights(tensors, index) for index in range(shape.encoder_layers)],
            }
        except Exception as error:  # The tokenizers library raises plain exceptions.
            raise UserError(f"{name} is damaged ({first_line(error)})") from error
        tokenizer.encode_special_tokens = True  # A typed "[SEP]" is text.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return cls(shape, tokenizer, weights, start, separator)

    def tokenize(self, texts: Sequence[str]) -> list[Passage]:
        plain = [unicodedata.normalize("NFKC", text.encode("utf-8", "replace").decode()) for text in texts]
        return [tuple(found.ids) for found in self.tokenizer.encode_batch_fast(plain, add_special_tokens=False)]

    def pack(self, passages: Sequence[Passage]) -> Rows:
        """Longest first, each into the fullest row that has room, so that little is spent on padding."""
        rows: list[list[tuple[int, int, int]]] = []
        by_room: list[list[list[tuple[int, int, int]]]] = [[] for _ in range(ROW + 1)]
        for index in sorted(range(len(passages)), key=lambda index: -len(passages[index])):
            marked = (self.start, *passages[index], self.separator)
            row = next((waiting.pop() for waiting in by_room[len(marked) :] if waiting), None)
            if row is None:
                rows.append(row := [])
            row.extend((token, position, index) for position, token in enumerate(marked))
            by_room[ROW - len(row)].append(row)
        cells = np.array([row + [(0, 0, PAD)] * (ROW - len(row)) for row in rows], np.int32)
        return Rows(*np.moveaxis(cells, -1, 0))


def in_batches(rows: Rows, sizes: Sequence[int]) -> Iterator[Rows]:
    """Cuts the rows into batches of only these `sizes`, which fall to 1, since each size is compiled."""
    done = 0
    while left := len(rows.tokens) - done:
        size = next(size for size in sizes if size <= left)
        yield Rows(*(field[done : done + size] for field in rows))
        done += size


def token_states(
    shape: Architecture, weights: Weights, rows: Rows, dtype: DTypeLike = jnp.float32, seed: Seeds = None
) -> Float[Array, "rows length width"]:
    """`seed` switches dropout on."""
    visible = rows.passage[:, :, None] == rows.passage[:, None, :]
    seeds = None if seed is None else mix(seed, jnp.arange(rows.tokens.size).reshape(rows.tokens.shape))

    def self_attention(fused: Hidden) -> Hidden:
        query, key, value = split_heads(fused, shape.encoder_heads, 3)
        return attention(query, key, value, visible)

    scale, bias = weights["norm"]
    x: Any = weights["words"][rows.tokens] + weights["positions"][rows.positions]
    x = jax.nn.standardize(x, epsilon=1e-12) * scale + bias
    for index, layer in enumerate(weights["layers"]):
        x = Layer(shape, False, dtype).apply({"params": layer}, x, self_attention, None, branch(seeds, index))
    return x
