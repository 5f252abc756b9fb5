"""A checkpoint's tokenizer, from any of its file formats.

Not through transformers, which has no fast tokenizer for BlenderBot-small and changes the ids around added tokens.
"""

import json
from typing import Any

import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import read_text
from glhg_jax.base.hub import MissingFileError, Repository
from glhg_jax.data.tokenizer import WORD_END, Tokenizer, word_splitting
from glhg_jax.model.architecture import DECODER_ONLY
from glhg_jax.pretrained.chat_template import plain_template, read_template

_GPT2_END = "<|endoftext|>"


def _word_tokenizer(repository: Repository) -> Tokenizer:
    published, merges = models.BPE.read_file(str(repository.fetch("vocab.json")), str(repository.fetch("merges.txt")))
    # The published vocabulary marks the pieces that continue a word, and the merges mark those that end one.
    vocab = {word[:-2] if word.endswith("@@") else word + WORD_END: index for word, index in published.items()}
    size = max(published.values()) + 1
    outside = sorted({piece for pair in merges for piece in (*pair, "".join(pair))} - vocab.keys())
    vocab |= {piece: size + index for index, piece in enumerate(outside)}
    backend = tokenizers.Tokenizer(
        models.BPE(vocab, merges, unk_token=f"__unk__{WORD_END}", end_of_word_suffix=WORD_END)
    )
    # Parting double underscores keeps a typed "__end__" from becoming the end token.
    backend.normalizer = normalizers.Sequence([*word_splitting(), normalizers.Replace(Regex("_(?=_)"), "_ ")])
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.decoder = decoders.BPEDecoder(WORD_END)
    return Tokenizer(backend, "words", size, published["__start__"], published["__end__"], published["__unk__"])


def _byte_backend(repository: Repository, vocab_size: int, prefix_space: bool) -> tokenizers.Tokenizer:
    path = repository.fetch("tokenizer.json", "vocab.json")
    if path.name == "tokenizer.json":
        return tokenizers.Tokenizer.from_str(read_text(path))
    vocab, merges = models.BPE.read_file(str(path), str(repository.fetch("merges.txt")))
    backend = tokenizers.Tokenizer(models.BPE(vocab, merges))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([token for token in ("<s>", "<pad>", "</s>", "<unk>", "<mask>") if token in vocab])
    if len(vocab) < vocab_size:
        try:
            added = json.loads(read_text(repository.fetch("added_tokens.json")))
        except MissingFileError:
            return backend  # The embedding matrix is merely padded.
        # They absorb the spaces around them, as they did in the older transformers that wrote this file.
        backend.add_tokens([tokenizers.AddedToken(t, lstrip=True, rstrip=True) for t in sorted(added, key=added.get)])
        require(
            all(backend.token_to_id(token) == index for token, index in added.items()),
            f"{repository.name}: added_tokens.json does not continue vocab.json",
        )
    return backend


def _optional_text(repository: Repository, name: str) -> str:
    try:
        return read_text(repository.fetch(name))
    except MissingFileError:
        return ""


def _chat_tokenizer(repository: Repository, family: str, vocab_size: int, chat_template: bool) -> Tokenizer:
    """A decoder-only model's. Its end token is the one that closes the supporter's turn."""
    backend = _byte_backend(repository, vocab_size, prefix_space=False)
    # Without this file a Llama model would silently lose its template, so only GPT-2 may lack it.
    name = "tokenizer_config.json"
    text = _optional_text(repository, name) if family == "gpt2" else read_text(repository.fetch(name))
    settings: dict[str, Any] = json.loads(text or "{}")
    marks = {"eos_token": _GPT2_END} | {
        key: token["content"] if isinstance(token, dict) else token
        for key in ("bos_token", "eos_token")
        if (token := settings.get(key))
    }
    backend.add_special_tokens([mark for mark in marks.values() if backend.token_to_id(mark) is not None])

    def encode(text: str) -> list[int]:
        return backend.encode(text, add_special_tokens=False).ids

    source = chat_template and (settings.get("chat_template") or _optional_text(repository, "chat_template.jinja"))
    if source:
        template = read_template(source, marks, encode, repository.name)
    else:
        template = plain_template(backend.encode("").ids, encode(marks["eos_token"])[0])
    end = template.supporter.closing[0]
    require(end in backend.get_added_tokens_decoder(), f"{repository.name} has no special token that ends a reply")
    start = encode(marks.get("bos_token", marks["eos_token"]))[0]
    return Tokenizer(backend, "bytes", min(backend.get_vocab_size(), vocab_size), start, end, end, template)


def pretrained_tokenizer(
    repository: Repository, family: str, vocab_size: int, *, chat_template: bool = True
) -> Tokenizer:
    try:
        if family in DECODER_ONLY:
            return _chat_tokenizer(repository, family, vocab_size, chat_template)
        if family == "blenderbot-small":
            return _word_tokenizer(repository)
        backend = _byte_backend(repository, vocab_size, prefix_space=family == "blenderbot")
        return Tokenizer.from_backend(backend, "bytes", vocab_size)
    except UserError:
        raise
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise UserError(f"{repository.name}: its tokenizer files are damaged ({first_line(error)})") from error
