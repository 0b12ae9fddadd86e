"""Network addresses as text."""

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def authority(host: str, port: int) -> str:
    """As in a URL, where an IPv6 address goes in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def reachable(listening_on: str) -> str:
    """Where a client on the same machine finds a listener."""
    return _LOOPBACK_FOR.get(listening_on, listening_on)
