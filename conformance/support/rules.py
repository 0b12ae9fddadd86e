"""Marks that say what a case checks, and where it applies."""

import pytest


def spec(section: str) -> pytest.MarkDecorator:
    """A numbered section of the AMQP 0-9-1 specification, or a method in its reference."""
    return pytest.mark.rule(f"AMQP 0-9-1 {section}")


def extension(name: str) -> pytest.MarkDecorator:
    return pytest.mark.rule(f"RabbitMQ extension: {name}")


def endpoint(path: str) -> pytest.MarkDecorator:
    return pytest.mark.rule(f"RabbitMQ HTTP API: {path}")


def addition(name: str) -> pytest.MarkDecorator:
    return pytest.mark.rule(f"Leveret extension: {name}")


def differs(reason: str) -> pytest.MarkDecorator:
    """RabbitMQ must fail the case, for this reason, and Leveret must pass it."""
    return pytest.mark.differs(reason)


def on(*kinds) -> pytest.MarkDecorator:
    """Runs a case once for each of these kinds of queue; see `client.KINDS`."""
    return pytest.mark.parametrize("kind", kinds)


on_classic_queues = on("transient", "durable")
on_all_queues = on("transient", "durable", "quorum")
