"""Reads a document of definitions."""

import asyncio
import io
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from leveret.management import forms
from leveret.management.definitions.sections import sections_of
from leveret.management.forms import Object, checking, from_json
from leveret.management.pacing import paced_clear, paced_map
from leveret.wire.errors import AmqpError, PreconditionFailed

LARGEST = 64 << 20
# These describe the export itself.
_HEADINGS = {
    "rabbit_version",
    "rabbitmq_version",
    "rabbitmq_definition_format",
    "product_name",
    "product_version",
    "original_cluster_name",
    "original_vhost_name",
    "explanation",
    "metadata",
    "description",
    "limits",
}


class User(forms.UserForm, kw_only=True):
    name: str
    limits: Object = None


class Vhost(forms.VhostForm, kw_only=True):
    name: str
    metadata: forms.VhostForm | None = None


class Permission(forms.PermissionForm, kw_only=True):
    user: str
    vhost: str


class TopicPermission(forms.TopicPermissionForm, kw_only=True):
    user: str
    vhost: str


class GlobalParameter(Struct, kw_only=True):
    name: str
    value: Any


# The export of a single vhost names it nowhere.
class Parameter(GlobalParameter, kw_only=True):
    component: str
    vhost: str = ""


class Policy(forms.PolicyForm, kw_only=True):
    name: str
    vhost: str = ""


class Queue(forms.QueueForm, kw_only=True):
    name: str
    vhost: str = ""


class Exchange(forms.ExchangeForm, kw_only=True):
    name: str
    vhost: str = ""


class Binding(forms.BindingForm, kw_only=True):
    source: str
    destination: str
    destination_type: Literal["queue", "exchange"] = "queue"
    vhost: str = ""


class Document(NamedTuple):
    users: list[User]
    vhosts: list[Vhost]
    permissions: list[Permission]
    topic_permissions: list[TopicPermission]
    global_parameters: list[GlobalParameter]
    parameters: list[Parameter]
    policies: list[Policy]
    queues: list[Queue]
    exchanges: list[Exchange]
    bindings: list[Binding]
    unknown_sections: list[str]


async def parse(data: bytes) -> Document:
    if len(data) > LARGEST:
        raise PreconditionFailed(f"definitions may be at most {LARGEST >> 20} MiB")
    if not data or data.isspace():
        raise PreconditionFailed("the definitions are empty")
    with checking("cannot read the definitions"):
        sections = await sections_of(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline=""))
    if sections.keys().isdisjoint(Document._fields):
        raise PreconditionFailed("these are not definitions: there are no queues, users or such")

    async def section[T](name: str, form: type[T]) -> list[T]:
        found = sections.pop(name, "[]")
        items: list[str] = _read(name, found, list[str]) if isinstance(found, str) else found
        read = await paced_map(lambda i: _read(f"{name}[{i}]", items[i], form), range(len(items)))
        await paced_clear(items)
        return read

    return Document(
        await section("users", User),
        await section("vhosts", Vhost),
        await section("permissions", Permission),
        await section("topic_permissions", TopicPermission),
        await section("global_parameters", GlobalParameter),
        await section("parameters", Parameter),
        await section("policies", Policy),
        await section("queues", Queue),
        await section("exchanges", Exchange),
        await section("bindings", Binding),
        sorted(sections.keys() - _HEADINGS),
    )


def _read[T](place: str, data: str, form: type[T]) -> T:
    try:
        return from_json(data, form)
    except AmqpError as error:
        raise PreconditionFailed(f"{place}: {error}") from None


async def read_file(path: Path) -> Document:
    def read() -> bytes:
        with path.open("rb") as file:
            return file.read(LARGEST + 1)

    try:
        return await parse(await asyncio.to_thread(read))
    except OSError as error:
        raise PreconditionFailed(f"cannot read it: {error.strerror}") from None
