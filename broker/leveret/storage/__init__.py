"""Where messages and topology are kept: in memory, on disk, or both. Knows bytes, not AMQP."""
