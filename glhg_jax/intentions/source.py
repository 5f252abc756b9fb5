"""Finds each context's intention: in the dialogue itself, in a table, or by asking a model."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from glhg_jax.base import shipped
from glhg_jax.base.errors import UserError
from glhg_jax.config import Config
from glhg_jax.data.dialogue import Context
from glhg_jax.store.intention_table import Table, key, read_table

if TYPE_CHECKING:
    from glhg_jax.intentions.comet import Comet

log = logging.getLogger(__name__)


class IntentionSource:
    """`known` holds the intentions that a run was trained with. With `cache`, the model's answers are kept on disk."""

    def __init__(self, config: Config, known: Table | None = None, *, cache: bool) -> None:
        self._config, self._enabled, self._cache = config.intentions, config.model.use_intention, cache
        self._table = read_table(self._config.table) if self._enabled and self._config.table else {}
        self._table |= known or {}
        self._warned = False

    @cached_property
    def model(self) -> "Comet":
        from glhg_jax.intentions.comet import Comet

        try:
            return Comet.load(self._config.model or str(shipped.INTENTION_MODEL), self._config.rewrite)
        except UserError as error:
            raise UserError(f"the intention model cannot be used: {error}. {_REMEDIES}") from error

    def __call__(self, contexts: Sequence[Context]) -> list[str]:
        """One for each context: "" where the seeker has not spoken, or intentions are off."""
        if not self._enabled:
            return [""] * len(contexts)
        turns = [context.utterance for context in contexts]
        wanted = {key(turn.text): turn.text for turn in turns if turn and turn.text and not turn.intention}
        found = {name: self._table[name] for name in wanted if name in self._table}
        if missing := {name: text for name, text in wanted.items() if name not in found}:
            found |= self._infer(missing, len(wanted))
        return [turn.intention or found.get(key(turn.text), "") if turn else "" for turn in turns]

    def _infer(self, missing: dict[str, str], wanted: int) -> Table:
        if self._config.model or self._config.missing == "infer":
            return self.model.annotate(list(missing.values()), cache=self._cache)
        gap = f"{len(missing):,} of {wanted:,} seeker utterances are in no intention table"
        if self._config.missing == "error":
            raise UserError(f"{gap}, and no intention model is set. {_REMEDIES}")
        if not self._warned:
            log.warning("%s, and go without an intention (intentions.missing=skip)", gap)
        self._warned = True
        return {}


_REMEDIES = (
    "Pass --config.intentions.model=DIR (a COMET-BART checkpoint, or what `python -m glhg_jax.intentions train` makes),"
    " or go on without: --config.intentions.model= --config.intentions.missing=skip"
)


def as_table(contexts: Sequence[Context], intentions: Sequence[str]) -> Table:
    """The intentions that did not come with their turns, to be stored with a run."""
    pairs = zip((context.utterance for context in contexts), intentions, strict=True)
    return {key(turn.text): intention for turn, intention in pairs if turn and intention and not turn.intention}


def coverage(contexts: Sequence[Context], intentions: Sequence[str]) -> float:
    """Of the contexts in which the seeker has spoken, the percentage that have an intention."""
    return 100 * sum(map(bool, intentions)) / max(1, sum(context.utterance is not None for context in contexts))
