"""Many clients at once, each of which waits for an answer before it asks again."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from pamqp.commands import Basic, Channel, Confirm, Connection, Exchange, Queue, Tx

from benchmarks.link import PERSISTENT, Link, crowd, disperse, message, method, numbered, table
from benchmarks.shapes import Steps
from benchmarks.target import Target

_CLIENTS = 32
_OWN = "NNNNNNN"  # each client's number takes its place
_QUORUM = table(queue_type="quorum")
_DECLARE = method(Queue.Declare, queue=_OWN, durable=True)
_DECLARE_QUORUM = method(Queue.Declare, queue=_OWN, durable=True, arguments=_QUORUM)
_PERSISTENT_MESSAGE = message(_OWN, 256, properties=PERSISTENT)


@contextmanager
def _clients(targets: list[Target], *preparations: bytes) -> Iterator[list[Link]]:
    with ExitStack() as stack:
        links = [stack.enter_context(Link(target)) for target in targets]
        for request in preparations:
            _all_ask(links, numbered(request, range(len(links))), Link.replies)
        yield links


def _all_ask(links: list[Link], requests: list[bytes], wait: Callable[[Link], object]) -> None:
    for link, request in zip(links, requests, strict=True):
        link.send(request)
    for link in links:
        wait(link)


def _repeat(
    links: list[Link], *requests: bytes, wait: Callable[[Link], object] = Link.replies
) -> Callable[[], int]:
    rounds = [numbered(request, range(len(links))) for request in requests]

    def step() -> int:
        for each in rounds:
            _all_ask(links, each, wait)
        return len(links)

    return step


def _await_next_confirm(link: Link) -> None:
    link.await_confirm(link.confirmed() + 1)


def round_trips(target: Target) -> Steps:
    """Messages that each sends to itself"""
    consume = method(Basic.Consume, queue=_OWN, no_ack=True)
    with _clients([target] * _CLIENTS, _DECLARE, consume) as links:
        yield _repeat(links, message(_OWN, 256), wait=lambda link: link.deliveries(1))


def gets(target: Target) -> Steps:
    """Messages that each publishes and fetches with basic.get"""
    with _clients([target] * _CLIENTS, _DECLARE) as links:
        yield _repeat(links, message(_OWN, 256) + method(Basic.Get, queue=_OWN, no_ack=True))


def confirms(target: Target) -> Steps:
    """Confirms, each on a quorum queue of its own"""
    with _clients([target] * _CLIENTS, _DECLARE_QUORUM, method(Confirm.Select)) as links:
        yield _repeat(links, _PERSISTENT_MESSAGE, wait=_await_next_confirm)


def tenants(target: Target) -> Steps:
    """Confirms, each on a quorum queue in a vhost of its own"""
    with ExitStack() as stack:
        vhosts = [stack.enter_context(target.own_vhost()) for _ in range(_CLIENTS)]
        with _clients(vhosts, _DECLARE_QUORUM, method(Confirm.Select)) as links:
            yield _repeat(links, _PERSISTENT_MESSAGE, wait=_await_next_confirm)


def stream_confirms(target: Target) -> Steps:
    """Confirms, each on a stream of its own"""
    declare = method(Queue.Declare, queue=_OWN, durable=True, arguments=table(queue_type="stream"))
    with _clients([target] * _CLIENTS, declare, method(Confirm.Select)) as links:
        yield _repeat(links, _PERSISTENT_MESSAGE, wait=_await_next_confirm)


def commits(target: Target) -> Steps:
    """Transactions of one message, each on a quorum queue of its own"""
    with _clients([target] * _CLIENTS, _DECLARE_QUORUM, method(Tx.Select)) as links:
        yield _repeat(links, _PERSISTENT_MESSAGE + method(Tx.Commit), wait=_await_next_confirm)


def redeclarations(target: Target) -> Steps:
    """An exchange, a queue and a binding that exist, declared again"""
    requests = (
        method(Exchange.Declare, exchange=_OWN, exchange_type="topic", durable=True),
        _DECLARE,
        method(Queue.Bind, queue=_OWN, exchange=_OWN, routing_key="#"),
    )
    with _clients([target] * _CLIENTS, *requests) as links:
        yield _repeat(links, *requests)


def queue_lives(target: Target) -> Steps:
    """Durable queues, declared, bound and deleted"""
    bind = method(Queue.Bind, queue=_OWN, exchange="amq.direct", routing_key=_OWN)
    with _clients([target] * _CLIENTS) as links:
        yield _repeat(links, _DECLARE, bind, method(Queue.Delete, queue=_OWN))


def consumer_lives(target: Target) -> Steps:
    """Consumers, given a prefetch limit, started and cancelled"""
    consume = method(Basic.Consume, queue=_OWN, consumer_tag="c")
    limit, cancel = method(Basic.Qos, prefetch_count=10), method(Basic.Cancel, consumer_tag="c")
    with _clients([target] * _CLIENTS, _DECLARE) as links:
        yield _repeat(links, limit, consume, cancel)


def channel_lives(target: Target) -> Steps:
    """Channels, opened and closed"""
    with _clients([target] * _CLIENTS) as links:
        yield _repeat(links, method(Channel.Open, 2), method(Channel.Close, 2, reply_code=200))


def connection_lives(target: Target) -> Steps:
    """Connections, opened and closed"""
    goodbyes = [method(Connection.Close, 0, reply_code=200)] * _CLIENTS

    def step() -> int:
        links = crowd(target, _CLIENTS, _CLIENTS)
        _all_ask(links, goodbyes, Link.replies)
        disperse(links)
        return _CLIENTS

    yield step


CASES = [round_trips, gets, confirms, tenants, stream_confirms, commits, redeclarations]
CASES += [queue_lives, consumer_lives, channel_lives, connection_lives]
