"""A black-box conformance suite for AMQP 0-9-1 brokers."""
