"""RabbitMQ's settings and commands, translated for the container image. Nothing else uses this."""
