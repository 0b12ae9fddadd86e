"""A broker that has its process to itself."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
lazy import resource

lazy import uvloop

from leveret import __version__, scheduling
from leveret.addresses import authority
from leveret.server.broker import Broker
from leveret.server.collector import Collector
from leveret.server.logs import start_logging
from leveret.server.settings import Settings, SettingsError
lazy from leveret.server.cluster_broker import ClusterBroker

logger = logging.getLogger(__name__)


_URLS = {
    "amqp": "amqp://{}",
    "amqp/ssl": "amqps://{}",
    "http": "http://{}",
    "https": "https://{}",
    "http/prometheus": "http://{}/metrics",
}


def is_compiled() -> bool:
    return not scheduling.__file__.endswith(".py")


def serve(settings: Settings, on_started: Callable[[Broker], None] | None = None) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    start_logging(settings.log_level, settings.log_format)
    _tune_process()
    if sys.platform == "win32":
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(_serve(settings, on_started))
    else:
        uvloop.run(_serve(settings, on_started))


def _tune_process() -> None:
    gc.set_threshold(50_000, 20, 100)  # while it starts; then the Collector takes over
    # A disk thread that wants the interpreter lock back should not wait the usual 5 ms for it.
    sys.setswitchinterval(0.0001)
    # glibc raises its mmap and trim thresholds to the largest mapped block freed so far. After
    # this one, message-sized buffers are reused rather than mapped and page-faulted each time.
    bytes(8 << 20)
    if sys.platform == "linux":
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _serve(settings: Settings, on_started: Callable[[Broker], None] | None) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    broker = _make_broker(settings)
    if sys.platform != "win32" and broker.certificates is not None:
        loop.add_signal_handler(signal.SIGHUP, broker.certificates.reload)
    await broker.start()
    collector = Collector(lambda: broker.environment.alarms.memory, broker.node.count_things)
    collecting = asyncio.create_task(collector.run())
    logger.info(
        "Leveret %s (%s) is listening on %s, with its data in %s",
        __version__,
        "compiled" if is_compiled() else "interpreted",
        " and ".join(_addresses(broker)),
        broker.node.folder.path,
    )
    if on_started is not None:
        on_started(broker)
    await stopping.wait()
    collecting.cancel()
    await broker.stop()
    logger.info("Stopped")


def _make_broker(settings: Settings) -> Broker:
    if settings.cluster is None:
        return Broker(settings)
    if find_spec("asyncpg") is None:
        raise SettingsError("--cluster needs Leveret's cluster extra: pip install '.[cluster]'")
    return ClusterBroker(settings)


def _addresses(broker: Broker) -> Iterator[str]:
    for protocol, url in _URLS.items():
        if listener := broker.listener(protocol):
            yield url.format(authority(listener.address, listener.port))
