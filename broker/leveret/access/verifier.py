"""Checks slow password hashes off the loop, one at a time."""

import hashlib
import hmac
import os
from collections.abc import Callable
from functools import partial

from leveret.access.passwords import PasswordHash
from leveret.storage.ports import Workers

_MOST_GUESSES_WAITING = 16  # different passwords, for one hash from one address

Done = Callable[[bool], None]
_Line = tuple[str, PasswordHash]


class Verifier:
    """Each address and user has its own line, and lines take turns, so guessing delays only itself.

    A password that was right is remembered, as a digest under a key that dies with the process.
    """

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._key = os.urandom(32)
        self._verified: dict[PasswordHash, bytes] = {}
        self._lines: dict[_Line, dict[bytes, list[Done]]] = {}
        self._busy = False

    def verify(self, stored: PasswordHash, password: bytes, host: str, done: Done) -> None:
        """Calls `done` at once, or in a later turn."""
        if stored in self._verified:
            done(self.remembers(stored, password))
        elif not stored.is_slow():
            if is_right := stored.matches(password):
                self.remember(stored, password)
            done(is_right)
        else:
            guesses = self._lines.setdefault((host, stored), {})
            if password in guesses or len(guesses) < _MOST_GUESSES_WAITING:
                guesses.setdefault(password, []).append(done)
                self._check_next()
            else:
                done(False)

    def remember(self, stored: PasswordHash, password: bytes) -> None:
        self._verified[stored] = self._digest(password)

    def remembers(self, stored: PasswordHash, password: bytes) -> bool:
        return hmac.compare_digest(self._verified.get(stored, b""), self._digest(password))

    def forget(self, stored: PasswordHash) -> None:
        self._verified.pop(stored, None)

    def _digest(self, password: bytes) -> bytes:
        return hashlib.blake2b(self._key + password).digest()

    def _check_next(self) -> None:
        if self._lines and not self._busy:
            self._busy = True
            line, guesses = next(iter(self._lines.items()))
            password = next(iter(guesses))
            checked = partial(self._on_checked, line, password)
            self._workers.submit(partial(line[1].matches, password), checked, checked)

    def _on_checked(self, line: _Line, password: bytes, outcome: object) -> None:
        self._busy = False
        stored, guesses = line[1], self._lines.pop(line)
        waiting = [(done, outcome is True) for done in guesses.pop(password)]
        if guesses:
            self._lines[line] = guesses
        if outcome is True:
            self.remember(stored, password)
            for other in [other for other in self._lines if other[1] == stored]:
                for guess, callers in self._lines.pop(other).items():
                    waiting += [(done, guess == password) for done in callers]
        self._check_next()
        for done, verdict in waiting:
            done(verdict)
