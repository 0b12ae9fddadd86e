"""RabbitMQ's extensions to the protocol, and Leveret's own."""
