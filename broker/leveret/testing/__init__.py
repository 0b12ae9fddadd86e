"""A real broker inside a test's own process."""

from leveret.server.listeners import ListenError
from leveret.server.settings import SettingsError
from leveret.testing.embedded import EmbeddedBroker
from leveret.testing.messages import QueuedMessage

__all__ = ["EmbeddedBroker", "ListenError", "QueuedMessage", "SettingsError"]
