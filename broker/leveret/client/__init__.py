"""The commands' clients: of AMQP, with asyncio, and of the HTTP API, without."""
