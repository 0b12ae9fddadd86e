"""Regular expressions that users write: in permissions, policies and filters."""

import logging
import re
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

lazy import regex

logger = logging.getLogger(__name__)

LONGEST = 4096
_MOST_UNROLLED = 10_000  # compiling writes out each counted repeat, and cannot be interrupted
_SECONDS_TO_MATCH = 0.005
_SECONDS_ONCE_COSTLY = 0.0005
_SECONDS_ALWAYS_GIVEN = 0.00005  # an ordinary search takes a few microseconds
_ATTEMPTS = 3
_MOST_REMEMBERED = 1024
_BUDGET_PER_SECOND = 4_000_000
_TOKEN = r"(?s)\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\{(\d+)[,\d]*\}|."
_LITERAL_START = r"\^((?:(?:[\w/:@ -]|\\[./-])(?![?*{]))*)"
_OWN_SYNTAX = r"\(\?[a-zA-Z0-9]*(x|V1)|\(\?#"  # these would hide repeats from the count


class Allowance:
    """The time that several patterns share for one name, so that costly ones do not add up.

    Quick searches use none of it, and still succeed when it has run out.
    """

    def __init__(self) -> None:
        self._name = ""
        self._left = _SECONDS_TO_MATCH

    def seconds_for(self, name: str) -> float:
        if name != self._name:
            self._name, self._left = name, _SECONDS_TO_MATCH
        return max(self._left, _SECONDS_ALWAYS_GIVEN)

    def use(self, seconds: float) -> None:
        if seconds > _SECONDS_ALWAYS_GIVEN:
            self._left -= seconds


class Pattern:
    """Matches anywhere in a name. Raises ValueError if it is invalid or too large.

    `charge` is told what each search cost, in the units of a turn's budget.
    """

    def __init__(
        self,
        text: str,
        charge: Callable[[int], object] | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        self.text = text
        self.timed_out = False
        self._charge = charge
        self._allowance = allowance or Allowance()
        self._verdicts: dict[str, bool] = {}
        self._compiled = None if text in ("", ".*") else _compile(text)
        self._start = _literal_start(text)

    def matches(self, name: str) -> bool:
        """A search that takes too long finds nothing."""
        if self._compiled is None:
            return True
        if not name.startswith(self._start):  # which spares most of a vhost's policies a search
            return False
        verdict = self._verdicts.get(name)
        if verdict is None:
            if len(self._verdicts) >= _MOST_REMEMBERED:
                self._verdicts.clear()
            started = time.thread_time()
            verdict = self._verdicts[name] = self._search(self._compiled, name, started)
            seconds = time.thread_time() - started
            self._allowance.use(seconds)
            if self._charge is not None:
                self._charge(int(seconds * _BUDGET_PER_SECOND))
        return verdict

    def _search(self, compiled: Any, name: str, started: float) -> bool:
        seconds = self._allowance.seconds_for(name)
        if self.timed_out:
            seconds = min(seconds, _SECONDS_ONCE_COSTLY)
        for _ in range(_ATTEMPTS):
            try:
                return bool(compiled.search(name, concurrent=False, timeout=seconds))
            except TimeoutError, MemoryError:
                # The time-out counts what other threads use too, so it may not be this one's doing.
                if time.thread_time() - started > seconds / 2:
                    break
        if not self.timed_out:
            self.timed_out = True
            logger.warning("Pattern %r took too long on %r, so it does not match", self.text, name)
        return False


@lru_cache(maxsize=64)  # each is checked before it is used, and many users have the same
def _compile(text: str) -> Any:
    if len(text) > LONGEST:
        raise ValueError(f"a regular expression may be at most {LONGEST} characters long")
    if re.search(_OWN_SYNTAX, text):
        raise ValueError("regular expressions may not use comments, or the flags x and V1")
    if _unrolled_size(text) > _MOST_UNROLLED:
        raise ValueError(f"regular expression {text!r:.80} has repeat counts that are too large")
    try:
        return regex.compile(text, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{text!r:.80} is not a valid regular expression: {error}") from None


def _literal_start(text: str) -> str:
    """What every match must begin with, as far as that is plain to see."""
    found = re.match(_LITERAL_START, text)
    if found is None or "|" in text or "(?" in text:  # a flag anywhere holds for all of it
        return ""
    return found[1].replace("\\", "")


def _unrolled_size(text: str) -> int:
    groups, last = [0], 0  # the size of each open group, and of the latest item
    for token in re.finditer(_TOKEN, text):
        if token[0] == "(":
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token[1] or token[0] == "+":
            copies = int(token[1][:9] or 0) + 1 if token[1] else 2
            groups[-1] += last * (copies - 1)
            last *= copies
        else:
            last = 1
            groups[-1] += 1
    return sum(groups)
