"""Finds the handler of a method and a path."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from leveret.web.errors import HttpError


class _Route[H](NamedTuple):
    pattern: list[str]
    methods: tuple[str, ...]
    handler: H


class Router[H]:
    """In a path such as /api/queues/{vhost}, any part but the first two may be a name in braces.

    That stands for a part which is not empty, where no other path has that very part.
    All paths must be added before any is looked for.
    """

    def __init__(self) -> None:
        self._routes: defaultdict[tuple[object, ...], list[_Route[H]]] = defaultdict(list)
        self.find = lru_cache(self._find)

    def add(self, path: str, handler: H, *methods: str) -> None:
        pattern = path.split("/")[1:]
        similar = self._routes[len(pattern), *pattern[:2]]
        similar.append(_Route(pattern, methods, handler))
        similar.sort(key=lambda route: [part.startswith("{") for part in route.pattern])

    def _find(self, method: str, path: str) -> tuple[H, Mapping[str, str]]:
        """The handler, and what the names stand for. Parts are decoded after the path is split."""
        try:
            parts = [unquote(part, errors="strict") for part in path.split("/")[1:]]
        except UnicodeError:
            raise HttpError(400, "the request's path is not UTF-8") from None
        allowed: set[str] = set()
        for pattern, methods, handler in self._routes.get((len(parts), *parts[:2]), ()):
            if (named := _match(pattern, parts)) is not None:
                if method in methods:
                    return handler, named
                allowed.update(methods)
        if allowed:
            raise HttpError(405, "Method Not Allowed", {"Allow": ",".join(sorted(allowed))})
        raise HttpError(404, "Not Found")


def _match(pattern: list[str], parts: list[str]) -> dict[str, str] | None:
    named = {}
    for wanted, part in zip(pattern, parts, strict=True):
        if wanted.startswith("{") and part:
            named[wanted[1:-1]] = part
        elif wanted != part:
            return None
    return named
