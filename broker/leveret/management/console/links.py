"""Addresses within the console.

Names go in the query, since browsers would resolve a `.` or `..` in the path. Every address is
relative, so that a proxy may serve the console under a prefix.
"""

from urllib.parse import quote

from leveret.names import DEFAULT_EXCHANGE


def link(page: str, /, **query: object) -> str:
    """Leaves out what is None or empty."""
    pairs = [
        f"{name}={quote(str(value), safe='/:', errors='replace')}"
        for name, value in query.items()
        if value not in (None, "")
    ]
    return (page or "./") + ("?" + "&".join(pairs) if pairs else "")


def object_link(kind: str, vhost: str, name: str) -> str:
    """To a "queue" or an "exchange"."""
    return link(kind, vhost=vhost, name=name or DEFAULT_EXCHANGE)
