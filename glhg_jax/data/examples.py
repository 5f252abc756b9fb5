"""Contexts as padded arrays of token ids."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from glhg_jax.base.errors import require
from glhg_jax.config import DataConfig, ModelConfig
from glhg_jax.data.batch import PAD, Batch
from glhg_jax.data.dialogue import Context, Dialogue, Turn
from glhg_jax.data.template import INTENTION, SITUATION, Template, Transcript
from glhg_jax.data.tokenizer import Tokenizer

OTHER_STRATEGY = "others"
Tokens = dict[str, list[int]]
Features = Mapping[str, str | ArrayLike]
ReadFeatures = Callable[[Dialogue], Features]
# The least that a chat can give. A model's features must work on it, and have the same names and shapes for any other.
_BARE = Dialogue((Turn("Hello.", True),))


def _tokenize(encode: Callable[[Sequence[str]], list[list[int]]], texts: Iterable[str]) -> Tokens:
    unique = list(dict.fromkeys(texts))
    return dict(zip(unique, encode(unique), strict=True))


def _padded(rows: Sequence[Sequence[int]], length: int) -> np.ndarray:
    array = np.full((len(rows), length), PAD, np.int32)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array


def _kinds(features: Features) -> dict[str, object]:
    return {name: "text" if isinstance(value, str) else np.shape(value) for name, value in features.items()}


def _columns(read: ReadFeatures, dialogues: Iterable[Dialogue]) -> tuple[dict[str, list[str]], dict[str, np.ndarray]]:
    """Each feature over all the dialogues: the texts, and the arrays."""
    kinds = _kinds(read(_BARE))
    rows = list(map(read, dialogues)) if kinds else []
    for row in rows:
        require(_kinds(row) == kinds, f"features must be alike for every dialogue, but are {kinds} and {_kinds(row)}")
    texts = {name: [str(row[name]) for row in rows] for name, kind in kinds.items() if kind == "text"}
    arrays: dict[str, np.ndarray] = {}
    for name in sorted(kinds.keys() - texts.keys()):
        array = np.array([row[name] for row in rows])
        require(array.dtype.kind in "biuf", f'the feature "{name}" must be a text, a number or an array of numbers')
        arrays[name] = array.astype({"b": bool, "f": np.float32}.get(array.dtype.kind, np.int32))
    return texts, arrays


def smallest_batch(read: ReadFeatures) -> Batch:
    """One example, with one token wherever there are tokens."""
    tokens, label, (texts, arrays) = np.zeros((1, 1), np.int32), np.zeros(1, np.int32), _columns(read, [_BARE])
    return Batch(
        tokens, tokens == 0, tokens, tokens, tokens, label, label, tokens, tokens, dict.fromkeys(texts, tokens), arrays
    )


@dataclass(frozen=True)
class ExampleEncoder:
    """`strategy_tokens` is empty unless the model predicts a strategy before its reply."""

    data: DataConfig
    model: ModelConfig
    tokenizer: Tokenizer
    problem_types: Sequence[str]
    strategy_tokens: dict[str, int]
    features: ReadFeatures = lambda _: {}

    def __call__(self, contexts: Sequence[Context], intentions: Sequence[str]) -> Batch:
        dialogues = {id(context.dialogue): context.dialogue for context in contexts}.values()
        situations = [context.situation for context in contexts]
        texts = [turn.text for dialogue in dialogues for turn in dialogue.turns]
        further, arrays = _columns(self.features, (context.so_far for context in contexts))
        tokens = _tokenize(self.tokenizer.encode_inputs, chain(texts, situations, intentions, *further.values()))
        if template := self.tokenizer.template:
            rows = zip(*self._prompts(template, contexts, intentions, tokens), strict=True)
        else:
            rows = zip(*(self._history(context, tokens) for context in contexts), strict=True)
        history, turns, speakers = (_padded(column, self.data.history_length) for column in rows)
        last_seeker = np.array([np.nan if c.last_seeker is None else c.last_seeker for c in contexts])
        labels = {name: index for index, name in enumerate(self.problem_types)}
        return Batch(
            history=history,
            last_utterance=turns == last_seeker[:, None],
            situation=self._source(situations, tokens, self.data.situation_length * self.model.use_situation),
            intention=self._source(intentions, tokens, self.data.intention_length * self.model.use_intention),
            target=self._targets(contexts),
            problem_type=np.array([labels.get(context.dialogue.problem_type, PAD) for context in contexts], np.int32),
            row=np.arange(len(contexts), dtype=np.int32),
            turns=turns,
            speakers=speakers,
            texts={name: self._source(column, tokens, self.data.situation_length) for name, column in further.items()},
            features=arrays,
        )

    def _history(self, context: Context, tokens: Tokens) -> tuple[list[int], list[int], list[int]]:
        """The start token and the newest tokens that fit, each with its turn and its speaker."""
        row: list[int] = []
        turns: list[int] = []
        speakers: list[int] = []
        for index in reversed(range(context.end)):
            room, turn = self.data.history_length - 1 - len(row), context.dialogue.turns[index]
            if not room:
                break
            kept = [*tokens[turn.text][-room:], self.tokenizer.end][-room:]
            row, turns, speakers = kept + row, [index] * len(kept) + turns, [int(turn.seeker)] * len(kept) + speakers
        return [self.tokenizer.start, *row], [PAD, *turns], [PAD, *speakers]

    def _prompts(
        self, template: Template, contexts: Sequence[Context], intentions: Sequence[str], tokens: Tokens
    ) -> Iterator[tuple[list[int], list[int], list[int]]]:
        """A decoder-only model's histories. With no graph to take it, the intention is a note before the reply."""
        data, model, transcripts = self.data, self.model, {}
        instruction, gap, situation_label, intention_label = self.tokenizer.encode(
            [model.instruction, "\n\n" if model.instruction else "", SITUATION, INTENTION]
        )
        noted = model.use_intention and model.reasoner == "none"
        spare = noted * (len(template.system_message(intention_label)) + data.intention_length)
        for context, intention in zip(contexts, intentions, strict=True):
            if id(dialogue := context.dialogue) not in transcripts:
                situation = tokens[dialogue.situation] if dialogue.situation and model.use_situation else []
                system = instruction + (gap + situation_label + situation[: data.situation_length] if situation else [])
                turns = [(turn.seeker, tokens[turn.text]) for turn in dialogue.turns]
                transcripts[id(dialogue)] = Transcript(template, system, turns, data.history_length, spare)
            note = intention_label + tokens[intention][: data.intention_length] if noted and intention else []
            yield transcripts[id(dialogue)].prompt(context.end, note)

    def _source(self, texts: Sequence[str], tokens: Tokens, length: int) -> np.ndarray:
        start, end = self.tokenizer.start, self.tokenizer.end
        return _padded([[start, *tokens[text][: length - 2], end] if text and length else [] for text in texts], length)

    def _targets(self, contexts: Sequence[Context]) -> np.ndarray:
        turns, length, strategies = (
            [context.target for context in contexts],
            self.data.reply_length,
            self.strategy_tokens,
        )
        tokens = _tokenize(self.tokenizer.encode, (turn.text for turn in turns if turn))
        rows = [[*tokens[turn.text][:length], self.tokenizer.end][:length] if turn else [] for turn in turns]
        for row, turn in zip(rows, turns, strict=True):
            if turn and strategies:
                row.insert(0, strategies.get(turn.strategy, strategies[OTHER_STRATEGY]))
        return _padded(rows, length + bool(strategies))
