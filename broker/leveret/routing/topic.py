"""Topic exchanges: a trie of binding keys, walked one word of the routing key at a time."""

from typing import final

from mypy_extensions import i64

from leveret.routing.bindings import NOWHERE, Binding, Bucket, Destinations, Matcher
from leveret.wire.properties import Properties


@final
class Node:
    def __init__(self, repeats: bool) -> None:
        self.repeats = repeats  # it stands for a `#`
        self.literals: dict[bytes, Node] = {}
        self.star: Node | None = None
        self.hash: Node | None = None
        self.bucket: Bucket | None = None
        self.step: i64 = 0  # the last step of a walk that reached it

    def child(self, word: bytes) -> "Node":
        if word == b"*":
            self.star = self.star or Node(False)
            return self.star
        if word == b"#":
            self.hash = self.hash or Node(True)
            return self.hash
        if word not in self.literals:
            self.literals[word] = Node(False)
        return self.literals[word]

    def drop_child(self, word: bytes) -> None:
        if word == b"*":
            self.star = None
        elif word == b"#":
            self.hash = None
        else:
            del self.literals[word]

    def is_unused(self) -> bool:
        return not (self.literals or self.star or self.hash or self.bucket)


def _words(key: bytes) -> list[bytes]:
    return key.split(b".") if key else []


def _pattern(binding: Binding) -> list[bytes]:
    """In a run of wildcards, one `#` at the end says as much as any number of them anywhere."""
    pattern: list[bytes] = []
    for word in _words(binding.key.encode()):
        if word in (b"#", b"*") and pattern and pattern[-1] == b"#":
            pattern[-1:] = [b"#"] if word == b"#" else [b"*", b"#"]
        else:
            pattern.append(word)
    return pattern


@final
class TopicMatcher(Matcher):
    """Follows all patterns at once and never backtracks, so no run of `#` can make it slow."""

    def __init__(self) -> None:
        self._root = Node(False)
        self._step: i64 = 0

    def add(self, binding: Binding) -> None:
        node = self._root
        for word in _pattern(binding):
            node = node.child(word)
        node.bucket = node.bucket or Bucket()
        node.bucket.add(binding.destination)

    def remove(self, binding: Binding) -> None:
        words = _pattern(binding)
        path = [self._root]
        for word in words:
            path.append(path[-1].child(word))
        bucket = path[-1].bucket
        assert bucket is not None
        bucket.remove(binding.destination)
        if bucket.is_empty():
            path[-1].bucket = None
        while words and path.pop().is_unused():
            path[-1].drop_child(words.pop())

    def match(self, key: bytes, properties: Properties) -> Destinations:
        nodes: list[Node] = []
        self._step += 1
        self._reach(self._root, nodes)
        visited: i64 = 0
        for word in _words(key):
            following: list[Node] = []
            self._step += 1
            for node in nodes:
                if node.repeats:
                    self._reach(node, following)
                if node.literals:
                    self._reach(node.literals.get(word), following)
                self._reach(node.star, following)
            visited += len(following)
            self.effort = visited >> 3
            if not following:
                return NOWHERE
            nodes = following
        return _destinations_of(nodes)

    def _reach(self, node: Node | None, reached: list[Node]) -> None:
        while node is not None and node.step != self._step:
            node.step = self._step
            reached.append(node)
            node = node.hash  # which may stand for no words at all


def _destinations_of(nodes: list[Node]) -> Destinations:
    first = NOWHERE
    merged: dict[object, None] | None = None
    for node in nodes:
        if node.bucket is None:
            continue
        if not first:
            first = node.bucket.destinations()
            continue
        if merged is None:
            merged = dict.fromkeys(first)
        for destination in node.bucket.destinations():
            merged[destination] = None
    return first if merged is None else list(merged)
