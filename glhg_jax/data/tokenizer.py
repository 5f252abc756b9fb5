"""Text to token ids and back, for pretrained backbones and for a vocabulary learnt from the corpus."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers, trainers

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import read_text
from glhg_jax.base.hub import MissingFileError, Repository
from glhg_jax.base.text import APOSTROPHES

_PLAIN_PUNCTUATION = str.maketrans(APOSTROPHES + "\u201c\u201d\u2013\u2014", "'" * len(APOSTROPHES) + '""--')
_WORD_END = "</w>"
_SPACE = "\u0120"  # As byte-level BPE writes it.
_CONTROL_WORD = re.compile(rf"__\w+__{_WORD_END}")
_REJOIN = (
    (re.compile(r"(?<=\w) ' (?=(?:s|t|m|d|re|ve|ll|all|am|clock)\b)"), "'"),
    (re.compile(r"(?<=s) '(?= |$)"), "'"),
    (re.compile(r" (?=[.,!?%)]|[:;](?! ?[()]))|(?<=[($]) "), ""),
    (re.compile(r"(?<=[:;]) (?=[()])"), ""),
)


@dataclass(frozen=True, eq=False)
class Tokenizer:
    """`kind` is "bytes" (BART, BlenderBot), "words" (BlenderBot-small) or "learnt". Ids from `size` on are unknown."""

    backend: tokenizers.Tokenizer
    kind: str
    size: int
    start: int
    end: int
    unknown: int

    def __post_init__(self) -> None:
        self.backend.encode_special_tokens = True  # A typed "</s>" is text.
        self.backend.no_padding()
        self.backend.no_truncation()

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The backbone's own tokenization, which targets keep so that perplexity compares with published figures."""
        encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [[token if token < self.size else self.unknown for token in encoding.ids] for encoding in encodings]

    def encode_inputs(self, texts: Sequence[str]) -> list[list[int]]:
        """As `encode`, but BlenderBot-small's unknown tokens for curly quotes and in-word punctuation are avoided."""
        if self.kind == "words":
            plain = (unicodedata.normalize("NFKC", text.translate(_PLAIN_PUNCTUATION)) for text in texts)
            texts = [re.sub(r"([^\w\s])", r" \1 ", text) for text in plain]
        return self.encode(texts)

    def decode(self, tokens: Sequence[int]) -> str:
        text = " ".join(self.backend.decode(list(tokens), skip_special_tokens=True).split())
        if self.kind != "bytes":
            for pattern, replacement in _REJOIN:
                text = pattern.sub(replacement, text)
        return text

    def word_spans(self, tokens: Sequence[int]) -> list[slice]:
        """The runs of tokens that make up words. A start or an end token stands alone."""
        pieces = [self.backend.id_to_token(token) or " " for token in tokens]
        alone = [token in (self.start, self.end) for token in tokens]
        breaks = [
            index
            for index in range(1, len(tokens))
            if alone[index - 1] or alone[index] or pieces[index - 1].endswith(_WORD_END) or pieces[index][0] == _SPACE
        ]
        return [slice(*bounds) for bounds in pairwise([0, *breaks, len(tokens)])]

    @cached_property
    def control_tokens(self) -> tuple[int, ...]:
        """What no reply may contain: every special token but the end."""
        found = {index for index, token in self.backend.get_added_tokens_decoder().items() if token.special}
        if self.kind == "words":
            found |= {index for word, index in self.backend.get_vocab().items() if _CONTROL_WORD.fullmatch(word)}
        return tuple(sorted(index for index in found if index != self.end and index < self.size))


def _word_splitting() -> list[normalizers.Normalizer]:
    """BlenderBot-small's: lower case, a break before some punctuation and around an apostrophe."""
    breaks = [normalizers.Replace(mark, f" {mark}") for mark in ".,!?()"]
    return [*breaks, normalizers.Replace("'", " ' "), normalizers.Lowercase()]


def _merges(repository: Repository) -> list[tuple[str, str]]:
    lines = read_text(repository.fetch("merges.txt")).split("\n")
    return [
        (first, second) for first, second in (line.split() for line in lines if line.strip() and line[:8] != "#version")
    ]


def _word_tokenizer(repository: Repository) -> Tokenizer:
    published = json.loads(read_text(repository.fetch("vocab.json")))
    # The published vocabulary marks the pieces that continue a word, and the merges mark those that end one.
    vocab = {word[:-2] if word.endswith("@@") else word + _WORD_END: index for word, index in published.items()}
    merges = _merges(repository)
    size = max(published.values()) + 1
    outside = sorted({piece for pair in merges for piece in (*pair, "".join(pair))} - vocab.keys())
    vocab |= {piece: size + index for index, piece in enumerate(outside)}
    backend = tokenizers.Tokenizer(
        models.BPE(vocab, merges, unk_token=f"__unk__{_WORD_END}", end_of_word_suffix=_WORD_END)
    )
    # Parting double underscores keeps a typed "__end__" from becoming the end token.
    backend.normalizer = normalizers.Sequence([*_word_splitting(), normalizers.Replace(Regex("_(?=_)"), "_ ")])
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.decoder = decoders.BPEDecoder(_WORD_END)
    return Tokenizer(backend, "words", size, published["__start__"], published["__end__"], published["__unk__"])


def _byte_backend(repository: Repository, vocab_size: int, prefix_space: bool) -> tokenizers.Tokenizer:
    path = repository.fetch("tokenizer.json", "vocab.json")
    if path.name == "tokenizer.json":
        return tokenizers.Tokenizer.from_str(read_text(path))
    vocab = json.loads(read_text(path))
    backend = tokenizers.Tokenizer(models.BPE(vocab, _merges(repository)))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([token for token in ("<s>", "<pad>", "</s>", "<unk>", "<mask>") if token in vocab])
    if len(vocab) < vocab_size:
        try:
            added = json.loads(read_text(repository.fetch("added_tokens.json")))
        except MissingFileError:
            return backend  # The embedding matrix is merely padded.
        backend.add_tokens([tokenizers.AddedToken(t, lstrip=True, rstrip=True) for t in sorted(added, key=added.get)])
        require(
            all(backend.token_to_id(token) == index for token, index in added.items()),
            f"{repository.name}: added_tokens.json does not continue vocab.json",
        )
    return backend


def _from_backend(backend: tokenizers.Tokenizer, kind: str, vocab_size: int) -> Tokenizer:
    vocab = backend.get_vocab()
    return Tokenizer(backend, kind, min(len(vocab), vocab_size), vocab["<s>"], vocab["</s>"], vocab["<unk>"])


def pretrained_tokenizer(repository: Repository, family: str, vocab_size: int) -> Tokenizer:
    try:
        if family == "blenderbot-small":
            return _word_tokenizer(repository)
        return _from_backend(_byte_backend(repository, vocab_size, family == "blenderbot"), "bytes", vocab_size)
    except UserError:
        raise
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise UserError(f"{repository.name}: its tokenizer files are damaged ({first_line(error)})") from error


def learn_tokenizer(texts: Iterable[str], vocab_size: int) -> Tokenizer:
    """Byte-level BPE over BlenderBot-small's words: nothing is unknown, and common words are one token."""
    backend = tokenizers.Tokenizer(models.BPE())
    plain = [normalizers.Replace(chr(fancy), chr(simple)) for fancy, simple in _PLAIN_PUNCTUATION.items()]
    backend.normalizer = normalizers.Sequence([*plain, *_word_splitting()])
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)]
    )
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=["<pad>", "<s>", "</s>", "<unk>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    return _from_backend(backend, "learnt", vocab_size)
