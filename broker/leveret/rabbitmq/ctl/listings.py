"""The list_ commands."""

import json
from collections.abc import Sequence
from typing import Any

from leveret.rabbitmq.ctl.session import USAGE, Session
from leveret.rabbitmq.errors import CommandError

_Rows = list[dict[str, Any]]

_QUEUE = (
    "name durable auto_delete arguments exclusive type state policy operator_policy "
    "effective_policy_definition consumers messages messages_ready messages_unacknowledged "
    "message_bytes message_bytes_ready"
)
_EXCHANGE = "name type durable auto_delete internal arguments policy"
_BINDING = "source_name source_kind destination_name destination_kind routing_key arguments"
_CONNECTION = (
    "name host port peer_host peer_port ssl ssl_protocol ssl_cipher peer_cert_subject "
    "peer_cert_issuer state channels protocol auth_mechanism user vhost timeout frame_max "
    "channel_max client_properties recv_oct send_oct connected_at"
)
_CHANNEL = (
    "name number user vhost transactional confirm consumer_count messages_unacknowledged "
    "messages_uncommitted acks_uncommitted messages_unconfirmed prefetch_count"
)
_CONSUMER = "queue_name channel consumer_tag ack_required prefetch_count active arguments"
_PERMISSIONS = ("configure", "write", "read")


def _columns(asked: Sequence[str], usual: str, known: str) -> Sequence[str]:
    columns = " ".join(asked).replace(",", " ").split()
    if unknown := [column for column in columns if column not in known.split()]:
        raise CommandError(f"Leveret has no column {unknown[0]}. It has {known}", USAGE)
    return columns or usual.split()


def _by_name(rows: _Rows) -> _Rows:
    return sorted(rows, key=lambda row: row["name"])


def list_queues(session: Session, *columns: str) -> None:
    chosen = _columns(columns, "name messages", _QUEUE)
    session.say(f"Timeout: {session.api.timeout:.1f} seconds ...")
    session.say(f"Listing queues for vhost {session.vhost} ...")
    query = {"columns": ",".join(["name", *chosen])}
    session.table(chosen, _by_name(session.api.get("queues", session.vhost, query=query)))


def list_exchanges(session: Session, *columns: str) -> None:
    chosen = _columns(columns, "name type", _EXCHANGE)
    session.say(f"Listing exchanges for vhost {session.vhost} ...")
    session.table(chosen, _by_name(session.api.get("exchanges", session.vhost)))


def list_bindings(session: Session, *columns: str) -> None:
    chosen = _columns(columns, _BINDING, _BINDING)
    session.say(f"Listing bindings for vhost {session.vhost}...")
    rows = session.api.get("bindings", session.vhost)
    for row in rows:
        row["source_name"], row["source_kind"] = row["source"], "exchange"
        row["destination_name"] = row["destination"]
        row["destination_kind"] = row["destination_type"]
    session.table(chosen, rows)


def list_connections(session: Session, *columns: str) -> None:
    chosen = _columns(columns, "user peer_host peer_port state", _CONNECTION)
    session.say("Listing connections ...")
    session.table(chosen, session.api.get("connections"))


def list_channels(session: Session, *columns: str) -> None:
    chosen = _columns(columns, "name user consumer_count messages_unacknowledged", _CHANNEL)
    session.say("Listing channels ...")
    session.table(chosen, session.api.get("channels"))


def list_consumers(session: Session, *columns: str) -> None:
    chosen = _columns(columns, _CONSUMER, _CONSUMER)
    session.say(f"Listing consumers in vhost {session.vhost} ...")
    rows = session.api.get("consumers", session.vhost)
    for row in rows:
        row["queue_name"], row["channel"] = row["queue"]["name"], row["channel_details"]["name"]
    session.table(chosen, rows)


def list_users(session: Session) -> None:
    session.say("Listing users ...")
    rows = _by_name(session.api.get("users"))
    session.table(("user", "tags"), [row | {"user": row["name"]} for row in rows])


def list_vhosts(session: Session, *columns: str) -> None:
    chosen = _columns(columns, "name", "name description tags default_queue_type tracing")
    session.say("Listing vhosts ...")
    session.table(chosen, _by_name(session.api.get("vhosts")))


def list_permissions(session: Session) -> None:
    session.say(f'Listing permissions for vhost "{session.vhost}" ...')
    session.table(("user", *_PERMISSIONS), session.api.get("vhosts", session.vhost, "permissions"))


def list_user_permissions(session: Session, user: str) -> None:
    session.say(f'Listing permissions for user "{user}" ...')
    session.table(("vhost", *_PERMISSIONS), session.api.get("users", user, "permissions"))


def list_policies(session: Session) -> None:
    session.say(f'Listing policies for vhost "{session.vhost}" ...')
    rows = session.api.get("policies", session.vhost)
    for row in rows:
        row["definition"] = json.dumps(row["definition"], separators=(",", ":"))
    session.table(("vhost", "name", "pattern", "apply-to", "definition", "priority"), rows)
