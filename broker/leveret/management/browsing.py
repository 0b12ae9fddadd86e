"""Looking through a queue without consuming it, and deleting or moving what is found."""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated

import msgspec
import xxhash
from msgspec import Meta, Struct

from leveret.access.grants import READ, WRITE
from leveret.body import joined, parts_of
from leveret.connections.actor import Actor
from leveret.management.catalog_rows import Row
from leveret.management.operator import Operator
from leveret.management.pacing import paced_map
from leveret.management.topology import exchange_name
from leveret.management.values import field_to_json
from leveret.management.views.messages import message_view
from leveret.queues.queue import Queue
from leveret.storage.message import Message
from leveret.vhost.browsing import START, Entry, Position, Walk
from leveret.vhost.moving import Removal, Transfer, back_to_origin, onward_to
from leveret.wire import tables
from leveret.wire.errors import NotFound, PreconditionFailed
from leveret.wire.messages import routing_key_of
from leveret.wire.properties import Properties

_MOST_BYTES_HELD = 32 << 20
_POSITION = re.compile(r"([0-9]{1,3})-([0-9]{1,18})(-[0-9a-f]{8})?")


class Search(Struct, kw_only=True):
    """A message must contain each part that is given. `header` is NAME or NAME=TEXT."""

    routing_key: str = ""
    header: str = ""
    body: str = ""
    text: str = ""  # anywhere in the message

    def __post_init__(self) -> None:
        if self.header.startswith("="):
            raise ValueError("header must be NAME or NAME=TEXT")

    def is_empty(self) -> bool:
        return not (self.routing_key or self.header or self.body or self.text)

    def test(self) -> Callable[[Message], bool]:
        parts = (self.routing_key, self.header, self.body, self.text)
        key, header, body, text = (part.encode(errors="replace") for part in parts)
        name, _, value = header.partition(b"=")

        def matches(message: Message) -> bool:
            content = joined(message.body) if body or text else b""
            return (
                body in content
                and (text in content or text in message.properties or text in message.address)
                and (not key or key in routing_key_of(message.address))
                and (not name or (name in message.properties and _has(message, name, value)))
            )

        return matches


def _has(message: Message, header: bytes, value: bytes) -> bool:
    field = Properties(message.properties).header(header)
    if field is None:
        return False
    return value in (tables.as_text(field) or msgspec.json.encode(field_to_json(field)))


class BrowseForm(Search, kw_only=True):
    start: str = ""  # an earlier page's `next`, or a message's id
    count: Annotated[int, Meta(ge=1, le=1000)] = 20
    truncate: Annotated[int, Meta(ge=0)] = 50_000
    seconds: Annotated[float, Meta(gt=0, le=60)] = 2  # to search for, before answering with `next`


class Choice(Search, kw_only=True, forbid_unknown_fields=True):
    """Messages by id or by search, or else `all`. A misspelt key must not widen the choice."""

    ids: list[str] | None = None
    all: bool = False
    limit: Annotated[int, Meta(ge=1)] | None = None


class MoveForm(Choice, kw_only=True):
    destination: str


def message_id(entry: Entry) -> str:
    """A position may be used again after a restart, so the id also digests the message."""
    digest = xxhash.xxh32(entry.message.properties)
    for part in parts_of(entry.message.body):
        digest.update(part)
    return f"{entry.position.priority}-{entry.position.sequence}-{digest.hexdigest()}"


def _position(text: str) -> Position:
    found = _POSITION.fullmatch(text)
    if found is None:
        raise PreconditionFailed(f"{text!r:.80} is not the id of a message")
    return Position(int(found[1]), int(found[2]))


async def browse_queue(operator: Operator, vhost: str, name: str, form: BrowseForm) -> Row:
    actor = operator.actor(vhost)
    return await _browse(operator, actor, _to_look_into(operator, actor, name), form)


def _to_look_into(operator: Operator, actor: Actor, name: str) -> Queue:
    if name in actor.vhost.queues and operator.may_look_into(actor.vhost.queues[name]):
        actor.owner = None  # looking does not disturb a connection's exclusive queue
    return actor.queue(READ, name)


async def body_of(operator: Operator, vhost: str, name: str, wanted: str, delayed: bool) -> bytes:
    """Of the message with that id: in a queue, or else held back by an exchange."""
    actor = operator.actor(vhost)
    queue = _delay_line(actor, name) if delayed else _to_look_into(operator, actor, name)
    may_read = _topic_filter(actor, name) if delayed else _any
    found: list[Entry] = []

    def visit(entry: Entry) -> bool:
        found.append(entry)
        return False

    steps = partial(Walk(queue, visit).over, [_position(wanted)])
    await operator.node.vhosts.run(actor.vhost, steps)
    if not found or message_id(found[0]) != wanted or not may_read(found[0].message):
        raise NotFound("the message is no longer in the queue")
    return joined(found[0].message.body)


async def browse_delayed(operator: Operator, vhost: str, name: str, form: BrowseForm) -> Row:
    actor = operator.actor(vhost)
    line = _delay_line(actor, name)
    return await _browse(operator, actor, line, form, _topic_filter(actor, name))


def _topic_filter(actor: Actor, exchange: str) -> Callable[[Message], bool]:
    """Whether a message in that exchange has a routing key that the actor may read."""
    found = actor.vhost.exchange(exchange_name(exchange))
    if not actor.checks_keys_of(found):
        return _any
    return lambda message: actor.may_use_topic(
        READ, found, routing_key_of(message.address).decode(errors="replace")
    )


def _any(message: Message) -> bool:
    return True


def _delay_line(actor: Actor, exchange: str) -> Queue:
    line = actor.exchange(READ, exchange_name(exchange)).delay_line
    if not isinstance(line, Queue):
        raise PreconditionFailed(f"exchange '{exchange}' is not of a type that holds messages")
    return line


async def _browse(
    operator: Operator,
    actor: Actor,
    queue: Queue,
    form: BrowseForm,
    may_read: Callable[[Message], bool] = _any,
) -> Row:
    found: list[Entry] = []
    matches, deadline = form.test(), time.monotonic() + form.seconds
    scanned = held = 0

    def visit(entry: Entry) -> bool:
        nonlocal scanned, held
        scanned += 1
        if matches(entry.message) and may_read(entry.message):
            found.append(entry)
            held += entry.message.size()
        return len(found) < form.count and held < _MOST_BYTES_HELD and time.monotonic() < deadline

    walk, start = Walk(queue, visit), _position(form.start) if form.start else START
    await operator.node.vhosts.run(actor.vhost, partial(walk.onward_from, start))
    resume = walk.resume_at
    return {
        "items": await paced_map(partial(_entry_view, form.truncate), found),
        "next": resume and f"{resume.priority}-{resume.sequence}",
        "scanned": scanned,
        "total": queue.tally.live,
    }


def _entry_view(truncate: int, entry: Entry) -> Row:
    return message_view(entry.message, truncate) | {
        "id": message_id(entry),
        "status": entry.status,
        "redelivered": entry.redelivered,
        "delivery_count": entry.delivery_count,
        "ready_since": entry.ready_since,
        "due": entry.due,
        "expires_at": entry.expires_at,
    }


async def delete(operator: Operator, vhost: str, name: str, choice: Choice) -> Row:
    actor = operator.actor(vhost)
    return await _remove(operator, actor, actor.queue(READ, name), choice, None)


async def delete_delayed(operator: Operator, vhost: str, name: str, choice: Choice) -> Row:
    actor = operator.actor(vhost)
    line = _delay_line(actor, name)
    return await _remove(operator, actor, line, choice, None, _topic_filter(actor, name))


async def move(operator: Operator, vhost: str, name: str, form: MoveForm) -> Row:
    actor = operator.actor(vhost)
    source, target = actor.queue(READ, name), actor.queue(WRITE, form.destination)
    return await _remove(operator, actor, source, form, partial(onward_to, target))


async def redrive(operator: Operator, vhost: str, name: str, choice: Choice) -> Row:
    actor = operator.actor(vhost)
    transfer = partial(back_to_origin, partial(actor.queue, WRITE))
    return await _remove(operator, actor, actor.queue(READ, name), choice, transfer)


async def _remove(
    operator: Operator,
    actor: Actor,
    source: Queue,
    choice: Choice,
    transfer: Callable[[Message], Transfer] | None,
    may_read: Callable[[Message], bool] = _any,
) -> Row:
    """Answers with the `count` taken, and how many were `skipped` for each reason."""
    if choice.ids is None and choice.is_empty() and not choice.all and not choice.limit:
        raise PreconditionFailed("choose messages by ids or by a search, or set all to true")
    matches, unseen = choice.test(), set(choice.ids or ())
    positions = None if choice.ids is None else list(map(_position, dict.fromkeys(choice.ids)))

    def wanted(entry: Entry) -> bool:
        if not may_read(entry.message):
            return False
        if positions is not None:
            if (given := message_id(entry)) not in unseen:
                return False
            unseen.remove(given)
        return matches(entry.message)

    removal = Removal(actor.vhost, source, wanted, transfer, choice.limit)
    await operator.node.vhosts.run(actor.vhost, partial(removal.steps, positions))
    if unseen and removal.count != choice.limit:
        removal.skipped["the message is no longer in the queue"] = len(unseen)
    return {"count": removal.count, "skipped": dict(removal.skipped)}
