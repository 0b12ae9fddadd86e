from typing import Final, final

from mypy_extensions import i64, mypyc_attr

SIZE_BUCKETS: Final = (100, 1000, 10**4, 10**5, 10**6, 10**7, 5 * 10**7, 10**8)


@final
@mypyc_attr(acyclic=True)
class Traffic:
    """What has passed through a channel, a queue or a vhost since it was opened."""

    def __init__(self) -> None:
        self.published: i64 = 0
        self.published_for_confirm: i64 = 0
        self.confirmed: i64 = 0
        self.routed: i64 = 0
        self.unroutable_dropped: i64 = 0
        self.unroutable_returned: i64 = 0
        self.consumed: i64 = 0
        self.consumed_no_ack: i64 = 0
        self.got: i64 = 0
        self.got_no_ack: i64 = 0
        self.got_nothing: i64 = 0
        self.redelivered: i64 = 0
        self.acked: i64 = 0

    def count_publish(self, queues: i64, returned: bool) -> None:
        self.published += 1
        self.routed += queues
        if returned:
            self.unroutable_returned += 1
        elif not queues:
            self.unroutable_dropped += 1

    def count_delivery(self, by_get: bool, no_ack: bool, redelivered: bool) -> None:
        if by_get and no_ack:
            self.got_no_ack += 1
        elif by_get:
            self.got += 1
        elif no_ack:
            self.consumed_no_ack += 1
        else:
            self.consumed += 1
        if redelivered:
            self.redelivered += 1
