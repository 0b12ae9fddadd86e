"""Topic exchanges: a trie of binding keys, walked one word of the routing key at a time."""

from typing import final

from mypy_extensions import i64

from leveret.routing.bindings import NOWHERE, Binding, Bucket, Destinations, Matcher
from leveret.wire.properties import Properties


@final
class Node:
    def __init__(self, repeats: bool, hash_above: Node | None) -> None:
        self.repeats = repeats  # it stands for a `#`
        self.hash_above = hash_above  # the nearest on the way from the root
        self.literals: dict[bytes, Node] = {}
        self.star: Node | None = None
        self.hash: Node | None = None
        self.bucket: Bucket | None = None
        self.patterns: i64 = 0  # that pass through it or end at it
        self.endings: i64 = 0
        self.step: i64 = 0  # the last step of a walk that reached it
        self.pending: i64 = (
            0  # patterns that go on, and have not got to their next `#` in this walk
        )

    def child(self, word: bytes) -> Node:
        above = self if self.repeats else self.hash_above
        if word == b"*":
            self.star = self.star or Node(False, above)
            return self.star
        if word == b"#":
            self.hash = self.hash or Node(True, above)
            return self.hash
        if word not in self.literals:
            self.literals[word] = Node(False, above)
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
    """Follows all patterns at once and never backtracks.

    A `#` that is reached takes all the words that follow. So what ends at it has matched, and the
    `#` before it has no more to do for the patterns that pass through it.
    """

    def __init__(self) -> None:
        self._root = Node(False, None)
        self._step: i64 = 0
        self._first_step: i64 = 0
        self._matched: list[Node] = []

    def add(self, binding: Binding) -> None:
        node = self._root
        for word in _pattern(binding):
            node = node.child(word)
            node.patterns += 1
        node.endings += 1
        node.bucket = node.bucket or Bucket()
        node.bucket.add(binding.destination)

    def remove(self, binding: Binding) -> None:
        words = _pattern(binding)
        path = [self._root]
        for word in words:
            path.append(path[-1].child(word))
            path[-1].patterns -= 1
        path[-1].endings -= 1
        bucket = path[-1].bucket
        assert bucket is not None
        bucket.remove(binding.destination)
        if bucket.is_empty():
            path[-1].bucket = None
        while words and path.pop().is_unused():
            path[-1].drop_child(words.pop())

    def match(self, key: bytes, properties: Properties) -> Destinations:
        nodes: list[Node] = []
        self._first_step = self._step = self._step + 1
        self._reach(self._root, nodes)
        visited: i64 = 0
        for word in _words(key):
            following: list[Node] = []
            self._step += 1
            for node in nodes:
                if node.repeats:
                    if not node.pending:
                        continue
                    self._reach(node, following)
                if node.literals:
                    self._reach(node.literals.get(word), following)
                self._reach(node.star, following)
            visited += len(following)
            nodes = following
            if not nodes:
                break
        self.effort = visited >> 2
        if self._matched:
            nodes += self._matched
            self._matched.clear()
        return _destinations_of(nodes)

    def _reach(self, node: Node | None, reached: list[Node]) -> None:
        while node is not None and node.step != self._step:
            if node.repeats and node.step < self._first_step:
                self._arrive_at_hash(node)
            node.step = self._step
            if not node.repeats or node.pending:
                reached.append(node)
            node = node.hash  # which may stand for no words at all

    def _arrive_at_hash(self, node: Node) -> None:
        node.pending = node.patterns - node.endings
        if node.hash_above is not None:
            node.hash_above.pending -= node.patterns
        if node.endings:
            self._matched.append(node)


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
