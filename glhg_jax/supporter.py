"""The Python API: a trained model that replies to conversations. `generate`, `chat` and `serve` all go through it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from glhg_jax import care
from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, fold_keys
from glhg_jax.base.shipped import READY_MADE
from glhg_jax.data.batch import PAD, Batch
from glhg_jax.data.dialogue import Context, Dialogue, Turn, contexts
from glhg_jax.data.readers import parse_dialogue
from glhg_jax.data.tokenizer import Tokenizer
from glhg_jax.devices.precision import on_cpu
from glhg_jax.guard.guard import Guard, Verdict, require_readable
from glhg_jax.guard.identity import asks_if_a_person
from glhg_jax.inference.predictor import Generated, Predictor, Recollection, load_predictor
from glhg_jax.intentions.source import IntentionSource
from glhg_jax.reply import Reply, Word
from glhg_jax.selection.phrases import read_stock
from glhg_jax.selection.selector import Selector
from glhg_jax.store.intention_table import BUILT_IN, TABLE_FILE, read_table
from glhg_jax.store.run_files import STOCK_FILE
from glhg_jax.store.saved import find_model, read_manifest

# One message; texts that alternate and end with the seeker's; chat messages; or a record as in a corpus file.
Conversation = str | Sequence[str] | Sequence[Mapping[str, Any]] | Mapping[str, Any] | Dialogue
# People mind hearing their own sentence back more than BLEU does, so an echo costs more than it does by default.
_FOR_CHAT: dict[str, Any] = {"select.method": "specific", "select.echo_penalty": 1.0}
_ABOUT_ITSELF = "self-disclosure"  # A model has no life to tell of, so in a chat it would invent one.


def _as_dialogue(conversation: Conversation, where: str) -> Dialogue:
    if isinstance(conversation, Dialogue):
        require(conversation.turns, f"{where}: the dialogue has no turns")
        return conversation
    if isinstance(conversation, Mapping):
        return parse_dialogue(fold_keys(dict(conversation), where), where)
    if not isinstance(conversation, Sequence):
        raise UserError(f"{where}: expected a text, a list of texts or of messages, or a record")
    items: Sequence[Any] = [conversation] if isinstance(conversation, str) else conversation
    messages = [
        {"role": "user" if (len(items) - index) % 2 else "assistant", "content": item}
        if isinstance(item, str)
        else item
        for index, item in enumerate(items)
    ]
    return parse_dialogue({"messages": messages}, where)


def _words(tokenizer: Tokenizer, examples: Batch, row: int, attention: np.ndarray | None) -> tuple[Word, ...]:
    """Those of the history's turns. The end of a turn is the word "\\n"."""
    if attention is None:
        return ()
    spoken = examples.turns[row] != PAD
    tokens, attention = examples.history[row][spoken].tolist(), attention[:, spoken]
    return tuple(
        Word(
            "\n" if tokens[span] == [tokenizer.end] else tokenizer.decode(tokens[span]),
            *attention[:, span].sum(1).tolist(),
        )
        for span in tokenizer.word_spans(tokens)
    )


class Supporter:
    def __init__(
        self, predictor: Predictor, intentions: IntentionSource, selector: Selector, guard: Guard | None = None
    ) -> None:
        self.predictor, self.intentions, self.selector, self.guard = predictor, intentions, selector, guard
        self.config = predictor.manifest.config
        self._recollection: Recollection | None = None

    @classmethod
    def load(
        cls, path: PathLike | None = None, overrides: Mapping[str, Any] | None = None, *, cache: bool = False
    ) -> "Supporter":
        """Opens a run directory or an export. `overrides` are config keys, as in {"decode.method": "beam"}.

        With no `path` it is the ready-made supporter, behind the guard, as `load_for_chat` gives it.
        With `cache`, inferred intentions are kept on disk, by hash. Otherwise nothing of a conversation is.
        """
        if path is None:
            return cls.load_for_chat(None, overrides)
        folder = find_model(path)
        overrides, stored = overrides or {}, folder / TABLE_FILE
        manifest = read_manifest(folder, overrides)
        config, known = manifest.config, None
        if stored.exists() and "intentions.table" not in overrides:
            # The model's own copy of its table serves in place of the file that it came from, which may have moved.
            known = read_table(stored)
            config = config if config.intentions.table in BUILT_IN else config.updated({"intentions.table": ""})
        stock = read_stock(file) if (file := folder / STOCK_FILE).exists() else None
        intentions, selector = IntentionSource(config, known, cache=cache), Selector(config.select, stock)
        return cls(load_predictor(folder, manifest), intentions, selector)

    @classmethod
    def load_for_chat(
        cls,
        path: PathLike | None = None,
        overrides: Mapping[str, Any] | None = None,
        *,
        crisis_message: str | None = None,
        patterns_only: bool = False,
    ) -> "Supporter":
        """As `load`, but behind the guard, and with the `specific` one of several samples in place of a lone one.

        A model with strategies does not use self-disclosure.
        """
        folder, overrides = find_model(READY_MADE if path is None else path), overrides or {}
        # A batch would pad every prompt to the longest, and a CPU pays for each padded token.
        singly = on_cpu() and read_manifest(folder, {}).architecture.decoder_only
        supporter = cls.load(folder, ({"mesh.eval_batch_size": 1} if singly else {}) | dict(overrides))
        supporter.guard = Guard.load(patterns_only=patterns_only, crisis_message=crisis_message)
        config = supporter.config
        changes: dict[str, Any] = {}
        if "select.method" not in overrides and not config.select.needs_candidates and config.decode.method == "sample":
            changes |= _FOR_CHAT | ({"select.stock_penalty": 0} if supporter.selector.stock is None else {})
        if _ABOUT_ITSELF in supporter.predictor.manifest.strategies and not config.decode.strategy:
            changes["decode.barred_strategies"] = f"{config.decode.barred_strategies},{_ABOUT_ITSELF}".lstrip(",")
        return supporter.with_settings({key: value for key, value in changes.items() if key not in overrides})

    def with_decoding(self, **settings: Any) -> "Supporter":
        """The same weights under other `decode.*` settings, as in `with_decoding(seed=1)`."""
        return self.with_settings({f"decode.{name}": value for name, value in settings.items()})

    def with_settings(self, overrides: Mapping[str, Any]) -> "Supporter":
        """The same weights under other `decode.*` and `select.*` settings, by their config keys."""
        config = self.config.updated(overrides)
        for key in overrides:
            require(key.startswith(("decode.", "select.")), f"{key} is not a decode.* or select.* setting")
        unchanged = config.select == self.config.select
        selector = self.selector if unchanged else Selector(config.select, self.selector.stock)
        return Supporter(self.predictor.with_manifest(config=config), self.intentions, selector, self.guard)

    def for_one_person(self) -> "Supporter":
        """The same supporter, but a decoder-only one keeps its last turn's work in memory, and so answers sooner.

        Give each person their own, since the time that a reply takes would tell one what another has said.
        """
        own = Supporter(self.predictor, self.intentions, self.selector, self.guard)
        own._recollection = Recollection()
        return own

    def reply(self, conversation: Conversation, situation: str = "", *, explain: bool = False) -> Reply:
        """The supporter's next turn. With `explain` it carries the graph's attention to the history's words."""
        dialogue = _as_dialogue(conversation, "the conversation")
        dialogue = dataclasses.replace(dialogue, situation=" ".join(situation.split()) or dialogue.situation)
        return self.reply_many([dialogue], explain=explain)[0]

    def reply_many(self, conversations: Iterable[Conversation], *, explain: bool = False) -> list[Reply]:
        """Batched, and so much faster than one by one, with the same replies."""
        require(not isinstance(conversations, str | Mapping), "reply_many takes a list of conversations")
        dialogues = [_as_dialogue(item, f"conversation {number}") for number, item in enumerate(conversations, 1)]
        verdicts = [self.guard.assess(dialogue) if self.guard else Verdict() for dialogue in dialogues]
        return self.answer(dialogues, verdicts, explain=explain)

    def answer(
        self,
        dialogues: Sequence[Dialogue],
        verdicts: Sequence[Verdict],
        seeds: Sequence[int] | None = None,
        *,
        explain: bool = False,
    ) -> list[Reply]:
        """Replies to dialogues that the guard has assessed. `seeds` take the place of `decode.seed`."""
        replies = list(map(Reply.fixed, verdicts))
        places = [place for place, verdict in enumerate(verdicts) if not verdict.stops]
        for place in [place for place in places if self.guard and asks_if_a_person(dialogues[place])]:
            replies[place] = Reply(care.NOT_A_PERSON).under(verdicts[place])
            places.remove(place)
        if not places:
            return replies
        points = [self._next_turn(dialogues[place]) for place in places]
        intentions, examples = self.inputs(points)
        seeds = None if seeds is None else [seeds[place] for place in places]
        generated = self.predictor.generate(examples, seeds, self._recollection)
        if self.guard:
            longest = self.config.decode.max_length
            generated = [
                item._replace(candidates=[c.in_whole_sentences(longest) for c in item.candidates]) for item in generated
            ]
        sizes = examples.input_tokens()
        for row, (place, reply) in enumerate(zip(places, self.choose(points, intentions, generated), strict=True)):
            attention = generated[row].attention if explain else None
            words = _words(self.predictor.manifest.tokenizer, examples, row, attention)
            reply = dataclasses.replace(reply, attention=words, input_tokens=int(sizes[row]))
            if self.guard:
                reply = reply.among(self.guard.shortlist(reply.ranked(), verdicts[place])).under(verdicts[place])
            replies[place] = reply
        return replies

    def _next_turn(self, dialogue: Dialogue) -> Context:
        if self.guard:
            require_readable(dialogue)
            dialogue = self.guard.script.removed_from(dialogue)
        return contexts(dialogue, self.config.data.stand_in_words)[-1]

    def inputs(self, points: Sequence[Context]) -> tuple[list[str], Batch]:
        """Each point's intention, and what the model takes."""
        intentions = self.intentions(points)
        return intentions, self.predictor.manifest.encoder()(points, intentions)

    def choose(
        self, points: Sequence[Context], intentions: Sequence[str], generated: Sequence[Generated]
    ) -> list[Reply]:
        selections = self.selector.select([point.so_far for point in points], [item.candidates for item in generated])
        return [
            Reply(
                item.candidates[selection.index].text,
                intention,
                item.problem_type,
                tuple(item.candidates),
                selection,
                predicted_strategy=item.predicted_strategy,
            )
            for item, selection, intention in zip(generated, selections, intentions, strict=True)
        ]

    def warm_up(self, most: int = 1) -> None:
        """Loads and compiles all that replying to up to `most` new conversations at once needs."""
        if self.guard:
            self.guard.warm_up()
        size = 1
        while size < 4 * most:
            said = [
                Dialogue((Turn(f"I have worried for {days + 2} days now.", True),)) for days in range(min(size, most))
            ]
            if size < 4 * self.config.mesh.eval_batch_size:
                self.reply_many(said)
            else:
                self.inputs(list(map(self._next_turn, said)))
            size *= 4
