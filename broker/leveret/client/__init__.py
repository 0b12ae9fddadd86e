"""A small asyncio AMQP client, for `leveret bench` and `leveret migrate`."""
