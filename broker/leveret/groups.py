"""An index, so that finding a few things does not mean looking at them all."""

from collections.abc import Collection


class Groups[Name, Member]:
    """Members are in order of arrival. An empty group takes no memory."""

    def __init__(self) -> None:
        self._groups: dict[Name, dict[Member, None]] = {}

    def of(self, name: Name) -> Collection[Member]:
        return self._groups.get(name, ())

    def names(self) -> Collection[Name]:
        return self._groups.keys()

    def add(self, name: Name, member: Member) -> None:
        self._groups.setdefault(name, {})[member] = None

    def discard(self, name: Name, member: Member) -> None:
        if (group := self._groups.get(name)) is not None:
            group.pop(member, None)
            if not group:
                del self._groups[name]
