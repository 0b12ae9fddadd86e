"""What an operator can send, as RabbitMQ's API and definitions spell it.

As there, surplus keys are allowed, and a boolean or a number may come as a string.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from leveret.access.passwords import SHA256, PasswordHash
from leveret.access.patterns import Pattern
from leveret.management.entries import Entry
from leveret.management.values import table_from_json
from leveret.management.vhost_config import vhost_entry
from leveret.queues.arguments import CLASSIC, QUEUE_TYPES
from leveret.routing.exchange import ExchangeSpec
from leveret.wire.errors import PreconditionFailed
from leveret.wire.tables import Table

# Erlang writes an empty object as an empty array.
Object = dict[str, Any] | Annotated[list[Any], Meta(max_length=0)] | None
Tags = str | list[str]


@contextlib.contextmanager
def checking(what: str = "") -> Iterator[None]:
    """Turns a complaint about a value into the error that callers are shown."""
    prefix = f"{what}: " if what else ""
    try:
        yield
    except UnicodeDecodeError:
        raise PreconditionFailed(f"{prefix}the text is not UTF-8. Save it as UTF-8") from None
    except RecursionError:
        raise PreconditionFailed(f"{prefix}the JSON is nested too deeply") from None
    except (ValueError, msgspec.MsgspecError) as error:
        raise PreconditionFailed(f"{prefix}{error}") from None


def from_json[T](data: bytes | str, form: type[T]) -> T:
    with checking():
        text = data.decode("utf-8-sig") if isinstance(data, bytes) else data
        return msgspec.json.decode(text, type=form, strict=False)


def from_fields[T](fields: object, form: type[T]) -> T:
    with checking():
        return msgspec.convert(fields, form, strict=False)


def table_of(values: Object) -> Table:
    with checking():
        return table_from_json(dict(values or {}))


def check_name(name: str, what: str, may_be_empty: bool = False) -> str:
    if len(name.encode(errors="replace")) > 255:
        raise PreconditionFailed(f"{what} is longer than 255 bytes")
    if re.search("[\ud800-\udfff]", name):
        raise PreconditionFailed(f"{what} is not UTF-8")
    if not name and not may_be_empty:
        raise PreconditionFailed(f"{what} is empty")
    return name


def tags_of(tags: Tags) -> list[str]:
    parts = tags.split(",") if isinstance(tags, str) else tags
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


class QueueForm(Struct, kw_only=True):
    durable: bool = True
    auto_delete: bool = False
    arguments: Object = None
    type: str | None = None

    def table(self) -> Table:
        named = {"x-queue-type": self.type} if self.type in QUEUE_TYPES else {}
        arguments = dict(self.arguments or {})
        if arguments.get("x-queue-type") == "undefined":  # as some releases of RabbitMQ export it
            del arguments["x-queue-type"]
        return table_of(named | arguments)


class ExchangeForm(Struct, kw_only=True):
    type: str = "direct"
    durable: bool = True
    auto_delete: bool = False
    internal: bool = False
    arguments: Object = None

    def spec(self, name: str) -> ExchangeSpec:
        flags = self.durable, self.auto_delete, self.internal
        return ExchangeSpec(name, self.type, *flags, table_of(self.arguments))


class BindingForm(Struct, kw_only=True):
    routing_key: str = ""
    arguments: Object = None

    def __post_init__(self) -> None:
        check_name(self.routing_key, "the routing key", may_be_empty=True)


class UserForm(Struct, kw_only=True):
    """What is left out stays as it is. An empty password_hash forbids logging in by password."""

    password: str | None = None
    password_hash: str | None = None
    hashing_algorithm: str | None = None
    tags: Tags | None = None

    def __post_init__(self) -> None:
        if self.password and self.password_hash:
            raise ValueError("give password or password_hash, not both")
        if given := self.given_hash():
            given.check()

    def given_hash(self) -> PasswordHash | None:
        if self.password or (self.password is None and self.password_hash is None):
            return None
        return PasswordHash(self.hashing_algorithm or SHA256, self.password_hash or "")


class TopicPermissionForm(Struct, kw_only=True):
    exchange: str
    write: str
    read: str

    def entry(self) -> Entry:
        return _patterns(write=self.write, read=self.read)


class PermissionForm(Struct, kw_only=True):
    configure: str
    write: str
    read: str

    def entry(self) -> Entry:
        return _patterns(configure=self.configure, write=self.write, read=self.read)


def _patterns(**patterns: str) -> Entry:
    for action, pattern in patterns.items():
        with checking(action):
            Pattern(pattern)
    return patterns


class VhostForm(Struct, kw_only=True):
    """What is left out stays as it is."""

    description: str | None = None
    tags: Tags | None = None
    default_queue_type: Literal["classic", "quorum", "stream", "undefined", ""] | None = None

    def entry(self, current: Entry | None) -> Entry:
        entry = dict(current or vhost_entry())
        if self.description is not None:
            entry["description"] = self.description
        if self.tags is not None:
            entry["tags"] = tags_of(self.tags)
        if self.default_queue_type is not None:
            known = self.default_queue_type in QUEUE_TYPES
            entry["default_queue_type"] = self.default_queue_type if known else CLASSIC
        return entry


class PolicyForm(Struct, kw_only=True, rename="kebab"):
    pattern: str
    definition: dict[str, Any]
    priority: int = 0
    apply_to: str = "all"

    def entry(self) -> Entry:
        return {
            "pattern": self.pattern,
            "apply-to": self.apply_to,
            "definition": self.definition,
            "priority": self.priority,
        }


class ValueForm(Struct, kw_only=True):
    value: Any
