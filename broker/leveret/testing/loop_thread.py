"""An event loop on a thread of its own."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any


class LoopThread:
    def __init__(self) -> None:
        # Made directly, since `new_event_loop` would create or consult the global policy, and
        # uvloop keeps a pipe open for the life of the process.
        self._loop = asyncio.SelectorEventLoop()
        self._closing = self._loop.create_future()
        self._thread = threading.Thread(target=self._work, name="leveret", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        with asyncio.Runner(debug=False, loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_until_complete(self._closing)

    def run[T](self, routine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(routine, self._loop).result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set_result, None)
        self._thread.join()
