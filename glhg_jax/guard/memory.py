"""Remembers the signs found in conversations, so that a turn costs the same however many came before it."""

import hashlib
import secrets
import threading
from collections import OrderedDict
from collections.abc import Sequence

from glhg_jax.guard.signs import Message, Signs

_CONVERSATIONS = 20_000


class SignMemory:
    """Holds no text: only signs, under a hash of all the messages so far, whose key lives and dies with the process."""

    def __init__(self) -> None:
        self._secret, self._lock = secrets.token_bytes(32), threading.Lock()
        self._signs: OrderedDict[bytes, Signs] = OrderedDict()

    def keys(self, messages: Sequence[Message]) -> list[bytes]:
        """One for the conversation up to each message."""
        running, keys = hashlib.blake2b(key=self._secret, digest_size=16), []
        for message in messages:
            running.update(ascii(tuple(message)).encode())
            keys.append(running.digest())
        return keys

    def longest_known(self, keys: Sequence[bytes]) -> tuple[int, Signs]:
        """How many of the messages have been read before, and their signs."""
        with self._lock:
            known = next((count for count in range(len(keys), 0, -1) if keys[count - 1] in self._signs), 0)
            return known, self._signs[keys[known - 1]] if known else {}

    def keep(self, keys: Sequence[bytes], signs: Signs) -> None:
        if len(keys) < 2:
            return  # A lone message could be guessed, and a quick answer would tell that someone had sent it.
        with self._lock:
            self._signs[keys[-1]] = signs
            if len(self._signs) > _CONVERSATIONS:
                self._signs.popitem(last=False)
