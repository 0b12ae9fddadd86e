"""The broker under test, and how long to wait for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pika

POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Target:
    url: str
    patience: float = 20.0
    """Seconds after which something that should have happened is a failure."""

    @property
    def parameters(self) -> pika.URLParameters:
        return pika.URLParameters(self.url)

    @property
    def user(self) -> str:
        return self.parameters.credentials.username

    @property
    def password(self) -> str:
        return self.parameters.credentials.password

    def wait_until(
        self,
        condition: Callable[[], object],
        what: str,
        pause: Callable[[float], None] = time.sleep,
    ) -> Any:
        """Returns the first true value of `condition`."""
        deadline = time.monotonic() + self.patience
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {self.patience} s for {what}")
            pause(POLL_SECONDS)
        return value
