"""The message browser: of a queue, or with `delayed`, of what an exchange holds back."""

from typing import Any

from leveret.management import browsing, topology
from leveret.management.browsing import BrowseForm, Choice, MoveForm
from leveret.management.catalog_rows import Row
from leveret.management.console.fields import Fields
from leveret.management.console.visits import Context, Done, Section, Visit
from leveret.management.forms import from_fields
from leveret.management.views.topology import exchange_view, queue_view
from leveret.quantities import counted
from leveret.web.responses import Response

section = Section()

SEARCHES = {"text": "Anywhere", "body": "Body", "routing_key": "Routing key", "header": "Header"}
_BYTES_SHOWN = 32 << 10
_SECONDS_OF_SEARCH = 0.1  # for one request; the page asks for more until it has enough
_MOST_DEATHS_SHOWN = 20


def _search(visit: Visit) -> dict[str, Any]:
    where = visit.get("in") or ""
    return {where if where in SEARCHES else "text": (visit.get("q") or "").strip()}


async def _browse(visit: Visit, form: BrowseForm) -> dict[str, Any]:
    browse = browsing.browse_delayed if visit.get("delayed") else browsing.browse_queue
    return await browse(*visit.named, form)


@section.page("messages")
async def list_messages(visit: Visit) -> Context:
    start = visit.get("start") or ""
    limits = {"start": start, "truncate": _BYTES_SHOWN, "seconds": _SECONDS_OF_SEARCH}
    found = await _browse(visit, from_fields(limits | _search(visit), BrowseForm))
    is_complete = not start and found["scanned"] >= found["total"]
    if visit.get("delayed"):
        holder = exchange_view(visit.node, topology.exchange(*visit.named))
    else:
        holder = queue_view(visit.node, topology.queue(*visit.named))
    return {
        "holder": holder,
        "messages": [message | {"deaths": _deaths(message)} for message in found["items"]],
        "next": None if is_complete else found["next"],
        "scanned": found["scanned"],
        "total": found["total"],
        "searches": SEARCHES,
    }


def _deaths(message: dict[str, Any]) -> list[Row]:
    """A client may have written the header, in any shape."""
    entries = message["properties"].get("headers", {}).get("x-death")
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        return []
    return entries[:_MOST_DEATHS_SHOWN]


@section.page("body")
async def download_body(visit: Visit) -> Response:
    body = await browsing.body_of(*visit.named, visit["id"], bool(visit.get("delayed")))
    headers = {"Content-Disposition": 'attachment; filename="message.bin"'}
    return Response([body], headers | {"Content-Type": "application/octet-stream"})


def _choice(visit: Visit, fields: Fields) -> dict[str, Any]:
    if fields.flag("all"):
        return {"all": True} | _search(visit)
    return {"ids": list(filter(None, fields["ids"].split(",")))}


def _done(verb: str, outcome: dict[str, Any]) -> Done:
    skipped = [f"{count:,} skipped: {reason}" for reason, count in outcome["skipped"].items()]
    return Done(f"{verb} {counted(outcome['count'], 'message')}", caveats=skipped)


@section.action("delete-messages")
async def delete(visit: Visit) -> Done:
    choice = from_fields(_choice(visit, await visit.fields()), Choice)
    remove = browsing.delete_delayed if visit.get("delayed") else browsing.delete
    return _done("Deleted", await remove(*visit.named, choice))


@section.action("move-messages", destination="queue")
async def move(visit: Visit) -> Done:
    fields = await visit.fields()
    form = from_fields(_choice(visit, fields) | {"destination": fields["destination"]}, MoveForm)
    return _done("Moved", await browsing.move(*visit.named, form))


@section.action("redrive-messages")
async def redrive(visit: Visit) -> Done:
    choice = from_fields(_choice(visit, await visit.fields()), Choice)
    return _done("Redrove", await browsing.redrive(*visit.named, choice))
