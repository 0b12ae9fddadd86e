"""The broker as a whole: overview, node, health, global parameters and definitions."""

import re
from io import BytesIO
from itertools import chain

from msgspec import Struct
lazy import multipart

from leveret.connections.handshake import RABBITMQ_VERSION
from leveret.management import health, parameters
from leveret.management.backup import backup_of
from leveret.management.definitions import document, exporting
from leveret.management.definitions.importing import import_document
from leveret.management.forms import ValueForm, checking
from leveret.management.http.answers import AS_JSON, json_object, json_response
from leveret.management.http.calls import Call, Routes
from leveret.management.operator import ADMINISTRATOR
from leveret.management.pacing import in_slices
from leveret.management.views.totals import nodes, overview
from leveret.web.responses import Response
from leveret.wire.errors import NotFound, PreconditionFailed

route = Routes()

_PIECE = 1 << 16
_CHECKS = "/health/checks/"


class _Name(Struct):
    name: str


@route("GET", "/overview")
async def show_overview(call: Call) -> object:
    return await overview(call.operator)


@route("GET", "/version")
async def show_version(call: Call) -> object:
    return RABBITMQ_VERSION


@route("GET", "/backup")
async def download_backup(call: Call) -> object:
    call.operator.require(ADMINISTRATOR)
    response, reply = Response(headers={"Content-Type": "application/x-tar"}), call.request.reply
    async with backup_of(call.node) as pieces:
        await reply.begin(response)
        async for piece in pieces:
            await reply.write(piece)
    return response


@route("GET", "/nodes")
async def list_nodes(call: Call) -> object:
    return await nodes(call.operator)


@route("GET", "/nodes/{name}")
async def show_node(call: Call) -> object:
    # Monitoring scripts assume that a node is called rabbit@HOST.
    names = call["name"], re.sub("^rabbit@", "leveret@", call["name"])
    for node in await nodes(call.operator):
        if node["name"] in names:
            return node
    raise NotFound(f"no node '{call['name']}'")


@route("GET", "/feature-flags", "/deprecated-features", "/deprecated-features/used", "/extensions")
async def list_what_leveret_has_none_of(call: Call) -> object:
    return []


@route("GET", "/cluster-name")
async def show_cluster_name(call: Call) -> object:
    return {"name": parameters.cluster_name(call.node)}


@route("PUT", "/cluster-name")
async def put_cluster_name(call: Call) -> None:
    name = (await call.form(_Name)).name
    await parameters.put_global_parameter(call.operator, parameters.CLUSTER_NAME, name)


@route("GET", "/global-parameters")
async def list_global_parameters(call: Call) -> object:
    return parameters.global_parameters(call.operator)


@route("GET", "/global-parameters/{name}")
async def show_global_parameter(call: Call) -> object:
    return parameters.global_parameter(call.operator, call["name"])


@route("PUT", "/global-parameters/{name}")
async def put_global_parameter(call: Call) -> object:
    value = (await call.form(ValueForm)).value
    return await parameters.put_global_parameter(call.operator, call["name"], value)


@route("DELETE", "/global-parameters/{name}")
async def delete_global_parameter(call: Call) -> None:
    await parameters.delete_global_parameter(call.operator, call["name"])


@route("GET", "/definitions", "/definitions/{vhost}")
async def export_definitions(call: Call) -> object:
    return await exported(call)


async def exported(call: Call) -> Response:
    sections = await exporting.export(call.operator, call.get("vhost"))
    arrays = {name: iter(rows) for name, rows in sections.items()}
    return Response(await json_object({**exporting.HEADING, **arrays}), AS_JSON)


@route("POST", "/definitions", "/definitions/{vhost}")
async def import_definitions(call: Call) -> object:
    call.operator.require(ADMINISTRATOR)
    data = await call.body(document.LARGEST)
    kind, options = multipart.parse_options_header(call.request.headers.get("content-type", ""))
    if kind == "multipart/form-data":
        data = await _uploaded_file(data, options.get("boundary", ""))
    warnings = await import_document(call.operator, await document.parse(data), call.get("vhost"))
    return {"warnings": warnings} if warnings else None


async def _uploaded_file(form: bytes, boundary: str) -> bytes:
    file, is_in_file = BytesIO(), False
    with checking("the upload is malformed"):
        parser = multipart.PushMultipartParser(boundary)
        pieces = (form[at : at + _PIECE] for at in range(0, len(form), _PIECE))
        async for events in in_slices(chain.from_iterable(map(parser.parse, pieces))):
            for event in events:
                if isinstance(event, multipart.MultipartSegment):
                    is_in_file = event.name == "file"
                elif is_in_file and event is None:
                    return file.getvalue()
                elif is_in_file and event:
                    file.write(event)
        parser.close()
    raise PreconditionFailed("the upload has no field named 'file'")


def verdict(problem: str | None) -> Response:
    if problem is None:
        return json_response({"status": "ok"})
    return json_response({"status": "failed", "reason": problem}, 503)


@route("GET", _CHECKS + "alarms", _CHECKS + "local-alarms")
async def check_alarms(call: Call) -> object:
    return verdict(health.alarms(call.node))


@route("GET", _CHECKS + "virtual-hosts")
async def check_vhosts(call: Call) -> object:
    return verdict(health.vhosts(call.node))


# No queue has a quorum to lose and a node has no connection limit, so all these come to the same.
@route(
    "GET",
    _CHECKS + "is-in-service",
    _CHECKS + "ready-to-serve-clients",
    _CHECKS + "node-is-quorum-critical",
    _CHECKS + "below-node-connection-limit",
    _CHECKS + "metadata-store/initialized",
    _CHECKS + "metadata-store/initialized/with-data",
    "/healthchecks/node",
)
async def check_readiness(call: Call) -> object:
    return verdict(health.readiness(call.node))


@route("GET", _CHECKS + "port-listener/{port}")
async def check_port(call: Call) -> object:
    return verdict(health.port_listener(call.node, call["port"]))


@route("GET", _CHECKS + "protocol-listener/{protocols}")
async def check_protocols(call: Call) -> object:
    return verdict(health.protocol_listener(call.node, call["protocols"]))


@route("GET", _CHECKS + "certificate-expiration/{within}/{unit}")
async def check_certificate(call: Call) -> object:
    return verdict(health.certificate_expiration(call.node, call["within"], call["unit"]))


@route("GET", "/aliveness-test/{vhost}")
async def check_vhost(call: Call) -> object:
    call.operator.vhost(call["vhost"])
    return verdict(None)
