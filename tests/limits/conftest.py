import contextlib
import socket

import pytest

from conformance.support.target import Target
from conformance.support.wire import Wire


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def dial(closing):
    """Gives a plain socket."""
    return lambda port: closing(socket.create_connection(("127.0.0.1", port), timeout=60))


@pytest.fixture
def wire_to(closing):
    """Gives a connection that has not sent anything yet."""
    return lambda broker: closing(Wire(Target(broker.url, patience=60)))
