"""Clients that send anything in any order without waiting, while the disk answers when it likes."""

import random

import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue, Tx

from conformance.support.frames import method_frame
from tests.support.peer import publication
from tests.support.rig import CRAMPED, ROOMY, Rig

QUEUES = {
    "plain": {},
    "ttl": {"x-message-ttl": 20, "x-dead-letter-exchange": "fanout", "x-expires": 300},
    "short": {"x-max-length": 3, "x-max-priority": 2, "x-dead-letter-exchange": "delayed"},
    "full": {
        "x-max-length": 2,
        "x-overflow": "reject-publish-dlx",
        "x-dead-letter-exchange": "fanout",
        "x-dead-letter-strategy": "at-least-once",
    },
    "sole": {"x-queue-type": "quorum", "x-single-active-consumer": True, "x-consumer-timeout": 90},
    "retry": {"x-delayed-retry-min": 10, "x-delivery-limit": 2, "x-dead-letter-exchange": ""},
    "stream": {"x-queue-type": "stream", "x-max-length-bytes": 20},
}
EXCHANGES = {
    "fanout": ("fanout", {}),
    "delayed": ("x-delayed-message", {"x-delayed-type": "topic"}),
}


def setting_up(channel):
    methods = [
        *(
            Exchange.Declare(0, n, kind, durable=True, arguments=a)
            for n, (kind, a) in EXCHANGES.items()
        ),
        *(Queue.Declare(0, name, durable=True, arguments=a) for name, a in QUEUES.items()),
        Basic.Qos(prefetch_count=2),
    ]
    return b"".join(method_frame(method, channel) for method in methods)


def anything(choose, channel, tags):
    queue, exchange, yes = choose(list(QUEUES)), choose(list(EXCHANGES)), choose([True, False])
    tag = tags.pop(choose(range(len(tags)))) if tags else 0
    message = {"delivery_mode": 1 + yes, "priority": choose([0, 9]), "headers": {"x-delay": 15}}
    step = choose(
        [
            *[publication(queue, "body", "", channel, yes, **message) * 3] * 5,
            *[publication(queue, "body", exchange, channel, expiration="30", **message)] * 3,
            *[Basic.Ack(tag, yes or not tag), Basic.Nack(tag, not tag, yes)] * 3,
            *[Basic.Consume(0, queue, "", no_ack=yes and queue != "stream")] * 2,
            Basic.Consume(0, "sole", arguments={"x-priority": choose([1, 2])}),
            *([] if queue == "stream" else [Basic.Get(0, queue, yes), Queue.Purge(0, queue)]),
            *[Queue.Bind(0, queue, exchange, "#")] * 2,
            choose([Queue.Delete(0, queue), Exchange.Delete(0, exchange), Basic.Recover(True)]),
            choose([Tx.Select(), Tx.Commit(), Tx.Rollback(), Confirm.Select()]),
            Basic.Qos(0, choose([1, 3]), False),
            b"".join(
                method_frame(m, channel) for m in (Channel.Close(200, "", 0, 0), Channel.Open())
            ),
            setting_up(channel),
        ]
    )
    return step if isinstance(step, bytes) else method_frame(step, channel)


class Unruly:
    def __init__(self, rig):
        self.peer = rig.connect()
        self.tags = {1: [], 2: []}
        self.peer.put(method_frame(Channel.Open(), 2), setting_up(1), setting_up(2))

    def act(self, choose):
        """False once its connection has been closed."""
        for channel, method, *_ in self.peer.take():
            if isinstance(method, Connection.Close):
                return False
            if isinstance(method, Basic.Deliver | Basic.GetOk):
                self.tags[channel].append(method.delivery_tag)
            elif isinstance(method, Channel.OpenOk):
                self.tags[channel].clear()
            elif isinstance(method, Channel.Close):
                self.peer.put(
                    *(method_frame(m, channel) for m in (Channel.CloseOk(), Channel.Open()))
                )
        channel = choose([1, 2])
        self.peer.put(anything(choose, channel, self.tags[channel]))
        return True


@pytest.mark.parametrize("seed", range(12))
def test_they_cause_no_internal_error_and_leave_nothing_held(seed):
    rig, choose = Rig(CRAMPED if seed % 2 else ROOMY, seed), random.Random(seed).choice
    clients = [Unruly(rig) for _ in range(3)]

    with rig.stalled_disk():
        for _ in range(400):
            client = choose(clients)
            if not client.act(choose) or choose(range(100)) == 0:
                client.peer.drop()
                clients[clients.index(client)] = Unruly(rig)
            for _ in range(choose([0, 1, 8])):
                rig.workers.step()
            rig.advance(choose([0, 0, 7]))
    for client in clients:
        client.peer.drop()

    assert all(peer.connection.has_let_go() for peer in rig.peers)
    for queue in rig.vhost.queues.values():
        assert (queue.tally.held, queue.consumers) == (0, {})
    peer = rig.restart()
    for name in list(rig.vhost.queues):
        peer.call(Queue.Delete(queue=name))
    peer.call(Exchange.Delete(exchange="delayed"))
    assert rig.vhost.store.contents.pager.cache.memory.used == 0
