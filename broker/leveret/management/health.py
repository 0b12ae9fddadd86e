"""Health checks. Each returns what is wrong, or None."""

import time

from leveret.management.node import Node
from leveret.wire.errors import PreconditionFailed

_PROTOCOL_ALIASES = {
    "amqp091": "amqp",
    "amqp0-9-1": "amqp",
    "amqps": "amqp/ssl",
    "amqp091/ssl": "amqp/ssl",
    "management": "http",
    "prometheus": "http/prometheus",
}
_SECONDS = {"days": 86400, "weeks": 7 * 86400, "months": 30 * 86400, "years": 365 * 86400}


def readiness(node: Node) -> str | None:
    """It names nothing, since it needs no login."""
    if not node.recovered:
        return "the broker is starting or stopping"
    if node.peers is not None and not node.peers.is_in_touch():
        return "this node has lost touch with the cluster's database"
    failed = any(runner.problem for runner in node.vhosts.runners.values())
    return "a vhost's storage has failed" if failed else None


def alarms(node: Node) -> str | None:
    raised = node.environment.alarms
    return f"the broker is {raised.reason()}" if raised.raised else None


def vhosts(node: Node) -> str | None:
    down = sum(runner.vhost is None for runner in node.vhosts.runners.values())
    return f"{down} vhost(s) are down" if down else None


def port_listener(node: Node, port: str) -> str | None:
    if not port.isascii() or not port.isdigit() or len(port) > 5:
        raise PreconditionFailed(f"'{port}' is not a port number")
    listening = any(listener.port == int(port) for listener in node.listeners)
    return None if listening else f"nothing listens on port {port}"


def protocol_listener(node: Node, protocols: str) -> str | None:
    served = {listener.protocol for listener in node.listeners}
    wanted = [name.strip().lower() for name in protocols.split(",")]
    missing = [name for name in wanted if _PROTOCOL_ALIASES.get(name, name) not in served]
    return f"nothing listens for {', '.join(missing)}" if missing else None


def certificate_expiration(node: Node, within: str, unit: str) -> str | None:
    if unit not in _SECONDS or not within.isascii() or not within.isdigit() or len(within) > 9:
        raise PreconditionFailed(f"expected a number and one of {', '.join(_SECONDS)}")
    left = node.certificate_expiry() - time.time()
    if left <= 0:
        return "the server's certificate has expired, or is not valid"
    expiring = left < int(within) * _SECONDS[unit]
    return f"the server's certificate expires in {left / 86400:.0f} day(s)" if expiring else None
