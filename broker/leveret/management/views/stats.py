"""Counters, with their rates."""

import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from leveret.management.catalog_rows import Row
from leveret.management.sampling import READY, UNACKED, Reading, Sampler, Subject

_NAMES = (  # of sampling.COUNTERS
    "publish",
    "confirm",
    "drop_unroutable",
    "return_unroutable",
    "deliver",
    "deliver_no_ack",
    "get",
    "get_no_ack",
    "get_empty",
    "redeliver",
    "ack",
)
PUBLISHED, ACKED = _NAMES.index("publish"), _NAMES.index("ack")
DELIVERED = slice(_NAMES.index("deliver"), _NAMES.index("get_no_ack") + 1)


def with_rates(names: Iterable[str], values: Iterable[int], rates: Iterable[float]) -> Row:
    row: Row = {}
    for name, value, rate in zip(names, values, rates, strict=False):
        row[name] = value
        row[name + "_details"] = {"rate": rate}
    return row


def message_stats(reading: Reading, rates: Sequence[float]) -> Row:
    values = (sum(reading[DELIVERED]), *reading)
    return with_rates(("deliver_get", *_NAMES), values, (round(sum(rates[DELIVERED]), 1), *rates))


def depths(reading: Reading, rates: Sequence[float]) -> Row:
    return {
        "messages": reading[READY] + reading[UNACKED],
        "messages_details": {"rate": round(rates[READY] + rates[UNACKED], 1)},
        "messages_ready": reading[READY],
        "messages_ready_details": {"rate": rates[READY]},
        "messages_unacknowledged": reading[UNACKED],
        "messages_unacknowledged_details": {"rate": rates[UNACKED]},
    }


def idle_since(sampler: Sampler, subject: Subject, reading: Reading) -> Row:
    """Empty unless it has been used, and is idle now."""
    since = sampler.last_active(subject, reading)
    if not since:
        return {}
    when = datetime.fromtimestamp(time.time() - time.monotonic() + since, UTC)
    return {"idle_since": when.isoformat(timespec="milliseconds")}
