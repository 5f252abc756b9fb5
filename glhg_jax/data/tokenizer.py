"""Text to token ids and back, for pretrained backbones and for a vocabulary learnt from the corpus."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers, trainers

from glhg_jax.base.text import APOSTROPHES
from glhg_jax.data.common_words import UNSPACED, CommonWords, distinct, texts_of, widespread
from glhg_jax.data.dialogue import Dialogue
from glhg_jax.data.template import Template

_PLAIN_PUNCTUATION = str.maketrans(APOSTROPHES + "\u201c\u201d\u2013\u2014", "'" * len(APOSTROPHES) + '""--')
WORD_END = "</w>"
_LEARNT_WORD, _LONGEST_LEARNT = f" ?[{UNSPACED}]| [^ {UNSPACED}]*|[^ {UNSPACED}]+", 32
_SPACES = "\u0120\u2581"  # As byte-level BPE and SentencePiece write one.
_CONTROL_WORD = re.compile(rf"__\w+__{WORD_END}")
_REJOIN = (
    (re.compile(r"(?<=\w) ' (?=(?:s|t|m|d|re|ve|ll|all|am|clock)\b)"), "'"),
    (re.compile(r"(?<=s) '(?= |$)"), "'"),
    (re.compile(r" (?=[.,!?%)]|[:;](?! ?[()]))|(?<=[($]) "), ""),
    (re.compile(r"(?<=[:;]) (?=[()])"), ""),
)


@dataclass(frozen=True, eq=False)
class Tokenizer:
    """`kind` is "words" (BlenderBot-small), "learnt", or "bytes" for the rest. Ids from `size` on are unknown.

    Only a decoder-only model has a `template`.
    """

    backend: tokenizers.Tokenizer
    kind: str
    size: int
    start: int
    end: int
    unknown: int
    template: Template | None = None

    def __post_init__(self) -> None:
        self.backend.encode_special_tokens = True  # A typed "</s>" is text.
        self.backend.no_padding()
        self.backend.no_truncation()

    @classmethod
    def from_backend(cls, backend: tokenizers.Tokenizer, kind: str, vocab_size: int) -> "Tokenizer":
        """For a vocabulary that spells its special tokens as BART does."""
        vocab = backend.get_vocab()
        return cls(backend, kind, min(len(vocab), vocab_size), vocab["<s>"], vocab["</s>"], vocab["<unk>"])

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
            if alone[index - 1] or alone[index] or pieces[index - 1].endswith(WORD_END) or pieces[index][0] in _SPACES
        ]
        return [slice(*bounds) for bounds in pairwise([0, *breaks, len(tokens)])]

    @cached_property
    def control_tokens(self) -> tuple[int, ...]:
        """What no reply may contain: every special token but the end."""
        found = {index for index, token in self.backend.get_added_tokens_decoder().items() if token.special}
        if self.kind == "words":
            found |= {index for word, index in self.backend.get_vocab().items() if _CONTROL_WORD.fullmatch(word)}
        return tuple(sorted(index for index in found if index != self.end and index < self.size))


def word_splitting() -> list[normalizers.Normalizer]:
    """BlenderBot-small's: lower case, a break before some punctuation and around an apostrophe."""
    breaks = [normalizers.Replace(mark, f" {mark}") for mark in ".,!?()"]
    return [*breaks, normalizers.Replace("'", " ' "), normalizers.Lowercase()]


def learn_tokenizer(dialogues: Sequence[Dialogue], vocab_size: int) -> Tokenizer:
    """Byte-level BPE over BlenderBot-small's words: nothing is unknown, and common words are one token.

    It learns from common words alone, since a vocabulary is shared with the model.
    """
    plain = [normalizers.Replace(chr(fancy), chr(simple)) for fancy, simple in _PLAIN_PUNCTUATION.items()]
    spaced = [normalizers.Strip(), normalizers.Prepend(" "), normalizers.Replace(Regex(r"\s+"), " ")]
    normalizer, common = normalizers.Sequence([*plain, *word_splitting(), *spaced]), CommonWords(dialogues)
    said = [re.findall(_LEARNT_WORD, normalizer.normalize_str(" ".join(texts_of(d)))) for d in distinct(dialogues)]
    kept = {word for word in widespread(said) if len(word) <= _LONGEST_LEARNT and common.cover(word)}
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=["<pad>", "<s>", "</s>", "<unk>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(([word for word in words if word in kept] for words in said), trainer)
    backend.normalizer, backend.decoder = normalizer, decoders.ByteLevel()
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(_LEARNT_WORD), "isolated"), as_bytes])
    return Tokenizer.from_backend(backend, "learnt", vocab_size)
