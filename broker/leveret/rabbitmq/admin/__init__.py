"""`rabbitmqadmin`, with its classic syntax."""

import base64
import ssl
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from leveret.client.api import Api
from leveret.client.endpoints import LocalEndpoint, RemoteEndpoint, data_folder
from leveret.rabbitmq import definitions
from leveret.rabbitmq.admin import formats
from leveret.rabbitmq.admin.requests import LISTS, REQUESTS
from leveret.rabbitmq.arguments import Parser
from leveret.rabbitmq.errors import CommandError
from leveret.rabbitmq.installation import Installation

_DONE = {"declare": "declared", "delete": "deleted", "purge": "purged", "close": "closed"}
_OVERVIEW = "rabbitmq_version cluster_name queue_totals.messages object_totals.queues"


def run(program: str, arguments: list[str], _: Installation) -> None:
    parser = _parser(program)
    options = parser.read(arguments)
    api = Api(_endpoint(options), options.request_timeout)
    vhost, outcome = [options.vhost] if options.vhost else [], ""
    match options.words:
        case ["list", kind, *columns] if kind in LISTS:
            in_vhosts, usual = LISTS[kind]
            query = {"sort": options.sort, "sort_reverse": options.sort_reverse or None}
            rows = api.get(kind.replace("_", "-"), *(vhost if in_vhosts else ()), query=query)
            formats.show(rows, columns, usual, options)
        case ["show", "overview", *columns]:
            formats.show([api.get("overview")], columns, _OVERVIEW, options)
        case ["export", file]:
            definitions.export_to(file, api, *vhost)
            outcome = "" if file == "-" else f'Exported definitions for localhost to "{file}"'
        case ["import", file]:
            definitions.import_from(file, api, *vhost)
            outcome = f'Imported definitions from "{file}"'
        case ["publish", *words]:
            outcome = _publish(api, REQUESTS["publish"].read(words, options.vhost))
        case ["get", *words]:
            _get(api, REQUESTS["get"].read(words, options.vhost), options)
        case [verb, kind, *words] if request := REQUESTS.get(f"{verb} {kind}"):
            request.send(api, request.read(words, options.vhost))
            outcome = f"{kind} {_DONE[verb]}"
        case words:
            parser.error(f"there is no command {' '.join(words[:2])!r} in the classic syntax")
    if outcome and not options.quiet:
        print(outcome)


def _parser(program: str) -> Parser:
    commands = [
        f"list {'|'.join(LISTS)} [COLUMN...]",
        "show overview [COLUMN...]",
        *(f"{name} {request.usage()}" for name, request in REQUESTS.items()),
        "export FILE",
        "import FILE",
    ]
    parser = Parser(program, "\n  ".join(["commands:", *commands]), status=1)
    option = parser.add_argument
    option("-V", "--vhost", help="by default, all for list and / for the rest")
    option("-f", "--format", choices=formats.NAMES, default="table")
    option("-d", "--depth", type=int, default=1, help="how deep to look for columns")
    option("-S", "--sort", metavar="COLUMN")
    option("-R", "--sort-reverse", action="store_true")
    option("-q", "--quiet", action="store_true")
    option("-t", "--request-timeout", type=int, choices=range(1, 86401), default=120, metavar="N")
    option = parser.add_argument_group("to log in over HTTP").add_argument
    option("-H", "--host")
    option("-P", "--port")
    option("-U", "--base-uri", metavar="URL")
    option("-u", "--username")
    option("-p", "--password")
    option("-s", "--ssl", action="store_true")
    option("--ssl-ca-cert-file", metavar="FILE")
    return parser


def _endpoint(options: Namespace) -> LocalEndpoint | RemoteEndpoint:
    given = vars(options)
    if not any(given[name] for name in ("host", "port", "base_uri", "username", "password", "ssl")):
        return LocalEndpoint(data_folder(None))
    scheme = "https" if options.ssl else "http"
    url = options.base_uri or f"{scheme}://{options.host or 'localhost'}:{options.port or 15672}"
    ca_file = options.ssl_ca_cert_file
    tls = ssl.create_default_context(cafile=ca_file) if ca_file else None
    endpoint = RemoteEndpoint(url, tls, "the URL made of --host and --port")
    user, password = endpoint.login or ("guest", "guest")
    endpoint.login = options.username or user, options.password or password
    return endpoint


def _publish(api: Api, fields: dict[str, Any]) -> str:
    if "payload" not in fields:
        fields["payload"] = base64.b64encode(sys.stdin.buffer.read()).decode()
        fields["payload_encoding"] = "base64"
    routed = REQUESTS["publish"].send(api, fields)["routed"]
    return "Message published" if routed else "Message published but NOT routed"


def _get(api: Api, fields: dict[str, Any], options: Namespace) -> None:
    if "payload_file" not in fields:
        formats.show(REQUESTS["get"].send(api, fields), [], "", options)
        return
    if fields["count"] != "1":
        raise CommandError("payload_file takes one message, so leave out count")
    # Opened first, so that a message is not taken and then found to have nowhere to go.
    with Path(fields["payload_file"]).open("ab") as file:
        messages = REQUESTS["get"].send(api, fields | {"encoding": "base64"})
        for message in messages:
            if file.seekable():
                file.truncate(0)
            file.write(base64.b64decode(message["payload"]))
    columns = ["routing_key", "exchange", "message_count", "payload_bytes", "redelivered"]
    formats.show(messages, columns, "", options)
