"""The embedded broker, as the test's thread sees it."""

import contextlib
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import msgspec

from leveret.addresses import authority, reachable
from leveret.management.node import Listener
from leveret.server.broker import Broker
from leveret.testing import controls, timing
from leveret.testing.loop_thread import LoopThread
from leveret.testing.messages import QueuedMessage
from leveret.testing.options import settings_from

_LONGEST_ADVANCE = 100 * 365 * 86400
_PORT_SETTINGS = {
    "amqp": "port",
    "amqp/ssl": "tls_port",
    "http": "http_port",
    "https": "https_port",
    "http/prometheus": "metrics_port",
}


class EmbeddedBroker:
    """The real server, on a thread of its own, with free ports and a temporary data folder.

    Use it with `with` or `async with`. `definitions` is a JSON file as RabbitMQ exports it, or a
    dict of the same shape. Other keywords are settings of `leveret serve`, as `heartbeat=5`.
    """

    def __init__(
        self,
        *,
        port: int = 0,
        definitions: str | os.PathLike[str] | dict[str, Any] | None = None,
        **settings: object,
    ) -> None:
        self._options = {"port": port, "definitions": definitions, **settings}
        self._thread: LoopThread | None = None
        self._broker: Broker | None = None
        self._listeners: dict[str, Listener] = {}
        self._cleanup = contextlib.ExitStack()

    def start(self) -> Self:
        """Raises SettingsError for a bad setting or definitions, ListenError for a taken port."""
        if self._thread is not None:
            raise RuntimeError("the embedded broker has already been started")
        with contextlib.ExitStack() as cleanup:
            scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="leveret-"))
            self._settings = settings_from(self._options, Path(scratch))
            self._thread = cleanup.enter_context(contextlib.closing(LoopThread()))
            cleanup.callback(setattr, self, "_thread", None)
            cleanup.callback(self._go_down)
            self._come_up(skipped=0)
            self._cleanup = cleanup.pop_all()
        return self

    def stop(self) -> None:
        """Closes its connections and deletes its data."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    # Neither waits for a client, so holding up the caller's loop for a moment does no harm.
    async def __aenter__(self) -> Self:
        return self.start()

    async def __aexit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        """The AMQP URL, with a login and a vhost."""
        secure, address = self._address("amqp", "amqp/ssl")
        settings = self._settings
        parts = (settings.default_user, settings.default_password, settings.default_vhost)
        user, password, vhost = (quote(str(part), safe="") for part in parts)
        return f"amqp{'s' * secure}://{user}:{password}@{address}/{vhost}"

    @property
    def http_url(self) -> str:
        """Where the console and `/api` are."""
        secure, address = self._address("http", "https")
        return f"http{'s' * secure}://{address}"

    @property
    def port(self) -> int:
        """The port in `url`."""
        return self._listener("amqp", "amqp/ssl").port

    def advance(self, seconds: float) -> None:
        """Moves the clock of TTLs, delays and retries. Returns once all that fell due is done.

        Heartbeats and consumer time-outs keep real time.
        """
        if not 0 <= seconds <= _LONGEST_ADVANCE:
            raise ValueError(f"cannot advance by {seconds} seconds: give from 0 to 100 years")
        self._call(timing.advance, math.ceil(round(seconds * 1000, 3)))

    def messages(self, queue: str, vhost: str | None = None) -> list[QueuedMessage]:
        """All that a queue holds, unacked ones too. Raises LookupError if there is none such."""
        return self._call(controls.messages, self._vhost(vhost), queue)

    def delayed_messages(self, exchange: str, vhost: str | None = None) -> list[QueuedMessage]:
        """All that a delayed exchange has yet to route."""
        return self._call(controls.delayed_messages, self._vhost(vhost), exchange)

    def drop_connections(self) -> int:
        """Cuts every AMQP connection, as a failing network would. Returns how many there were."""
        return self._call(controls.drop_connections)

    def block_publishers(self) -> contextlib.AbstractContextManager[object]:
        """Raises the memory alarm, until `unblock_publishers` or the end of a `with` block."""
        self._call(controls.set_memory_limit, 1)
        block = contextlib.ExitStack()
        block.callback(self.unblock_publishers)
        return block

    def unblock_publishers(self) -> None:
        self._call(controls.set_memory_limit, self._running().settings.memory_limit)

    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        """Shuts the broker down for a `with` block, then starts it as `restart` does."""
        skipped = self._running().scheduler.skipped
        self._go_down()
        try:
            yield
        finally:
            self._come_up(skipped)

    def restart(self) -> None:
        """Shuts it down and starts it on the same ports. What is durable is kept."""
        with self.outage():
            pass

    def reset(self) -> None:
        """Makes it as good as new, on the same ports. Its connections are closed."""
        data = self._running().settings.data_path()
        self._go_down()
        shutil.rmtree(data)
        self._come_up(skipped=0)

    def _come_up(self, skipped: int) -> None:
        if self._thread is None:  # it was stopped during an outage
            return
        self._broker = broker = self._thread.run(controls.start(self._settings, skipped))
        self._listeners = {each.protocol: each for each in reversed(broker.node.listeners)}
        ports = {_PORT_SETTINGS[name]: each.port for name, each in self._listeners.items()}
        self._settings = msgspec.structs.replace(self._settings, **ports)

    def _go_down(self) -> None:
        if self._broker is not None:
            try:
                self._call(controls.stop)
            finally:
                self._broker = None

    def _running(self) -> Broker:
        if self._broker is None:
            raise RuntimeError("the embedded broker is not running")
        return self._broker

    def _call[T](self, control: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
        broker = self._running()
        assert self._thread is not None
        return self._thread.run(control(broker, *arguments))

    def _vhost(self, name: str | None) -> str:
        return self._running().settings.default_vhost if name is None else name

    def _listener(self, plain: str, secure: str) -> Listener:
        if not self._listeners:
            raise RuntimeError("the embedded broker has no address until it is started")
        return self._listeners.get(plain) or self._listeners[secure]

    def _address(self, plain: str, secure: str) -> tuple[bool, str]:
        protocol, host, port = self._listener(plain, secure)
        return protocol == secure, authority(reachable(host), port)
