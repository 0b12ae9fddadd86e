"""Topic exchanges: a trie of binding keys, and a search that visits each node at most once."""

from typing import Final, final

from mypy_extensions import i64

from leveret.routing.bindings import NOWHERE, Binding, Bucket, Destinations, Matcher
from leveret.scheduling import TURN_BUDGET
from leveret.wire.properties import Properties

_NODES_PER_STEP: Final = TURN_BUDGET // 2


@final
class Node:
    def __init__(self) -> None:
        self.literals: dict[bytes, Node] = {}
        self.star: Node | None = None
        self.hash: Node | None = None
        self.bucket: Bucket | None = None

    def child(self, word: bytes) -> Node:
        if word == b"*":
            self.star = self.star or Node()
            return self.star
        if word == b"#":
            self.hash = self.hash or Node()
            return self.hash
        if word not in self.literals:
            self.literals[word] = Node()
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
    def __init__(self) -> None:
        self._root = Node()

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

    def search(self, key: bytes) -> Search:
        return Search(self._root, key)

    def match(self, key: bytes, properties: Properties) -> Destinations:
        search = self.search(key)
        self.effort = 0
        while not search.is_done():
            self.effort += search.step() >> 1
        return search.destinations()

    def match_quickly(self, key: bytes, properties: Properties) -> Destinations | None:
        search = self.search(key)
        self.effort = search.step() >> 1
        return search.destinations() if search.is_done() else None


@final
class Search:
    """A node is reached with a set of *places*: bit n is set if its pattern can match n words.

    So a `#` costs no more than any other word. Bindings may come and go between two steps.
    """

    def __init__(self, root: Node, key: bytes) -> None:
        self._words = _words(key)
        self._end = 1 << len(self._words)
        self._places_of_words: dict[bytes, int] | None = None
        self._nodes = [root]
        self._places = [1]  # of each of those nodes
        self._first = NOWHERE
        self._merged: dict[object, None] | None = None

    def is_done(self) -> bool:
        return not self._nodes

    def step(self) -> i64:
        """Returns the work that it took."""
        work: i64 = 0
        while self._nodes and work < _NODES_PER_STEP:
            work += self._visit(self._nodes.pop(), self._places.pop())
        return work

    def _visit(self, node: Node, places: int) -> i64:
        work: i64 = 1
        if node.hash is not None:
            earliest = places & -places
            self._reach(node.hash, 2 * self._end - earliest)
        if places >= self._end:
            places -= self._end
            if node.bucket is not None:
                work += self._collect(node.bucket.destinations())
        if places and node.star is not None:
            self._reach(node.star, places << 1)
        if places and node.literals:
            work += self._follow_literals(node.literals, places)
        return work

    def _follow_literals(self, literals: dict[bytes, Node], places: int) -> i64:
        """Returns the work beyond one look-up."""
        if not places & (places - 1):
            child = literals.get(self._words[places.bit_length() - 1])
            if child is not None:
                self._reach(child, places << 1)
            return 0
        places_of = self._places_of_words or self._index_words()
        fewer = list(literals if len(literals) < len(places_of) else places_of)
        for word in fewer:
            if (child := literals.get(word)) and (fitting := places & places_of.get(word, 0)):
                self._reach(child, fitting << 1)
        return len(fewer) >> 2

    def _index_words(self) -> dict[bytes, int]:
        index = self._places_of_words = {}
        for place, word in enumerate(self._words):
            index[word] = index.get(word, 0) | 1 << place
        return index

    def _reach(self, node: Node, places: int) -> None:
        self._nodes.append(node)
        self._places.append(places)

    def _collect(self, found: Destinations) -> i64:
        if not self._first:
            self._first = found
            return 0
        if self._merged is None:
            self._merged = dict.fromkeys(self._first)
        for destination in found:
            self._merged[destination] = None
        return len(found) >> 2

    def destinations(self) -> Destinations:
        return self._first if self._merged is None else list(self._merged)
