"""A broker that has its process to itself."""

import asyncio
import gc
import logging
import signal
import sys

from leveret import __version__, scheduling
from leveret.server.broker import Broker
from leveret.server.logs import start_logging
from leveret.server.settings import Settings

logger = logging.getLogger(__name__)


def is_compiled() -> bool:
    return not scheduling.__file__.endswith(".py")


def serve(settings: Settings) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    start_logging(settings.log_level, settings.log_format)
    _tune_process()
    if sys.platform == "win32":
        asyncio.run(_serve(settings))
    else:
        import uvloop

        uvloop.run(_serve(settings))


def _tune_process() -> None:
    gc.set_threshold(50_000, 20, 100)
    # A disk thread that wants the interpreter lock back should not wait the usual 5 ms for it.
    sys.setswitchinterval(0.0001)
    # glibc raises its mmap and trim thresholds to the largest mapped block freed so far. After
    # this one, message-sized buffers are reused rather than mapped and page-faulted each time.
    bytes(8 << 20)
    if sys.platform == "linux":
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _serve(settings: Settings) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    broker = Broker(settings)
    await broker.start()
    gc.freeze()
    host, port = broker.listeners[0].getsockname()[:2]
    logger.info(
        "Leveret %s (%s) is listening on amqp://%s:%d, with its data in %s",
        __version__,
        "compiled" if is_compiled() else "interpreted",
        f"[{host}]" if ":" in host else host,
        port,
        broker.folder.path,
    )
    await stopping.wait()
    await broker.stop()
    logger.info("Stopped")
