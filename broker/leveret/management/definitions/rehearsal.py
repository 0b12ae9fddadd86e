"""Tries declarations against a vhost as it would be, without changing it."""

from leveret.management.definitions import document
from leveret.management.definitions.exporting import Sections
from leveret.management.forms import check_name, from_fields, table_of
from leveret.management.pacing import paced_map
from leveret.queues.queue import QueueHost
from leveret.queues.settings import QueueSpec
from leveret.routing.bindings import Binding, Matcher, binding_id
from leveret.routing.exchange import ExchangeSpec, make_matcher
from leveret.vhost import checks
from leveret.vhost.namespace import BUILT_IN_EXCHANGES
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import NotFound, ResourceLocked


class Rehearsal:
    """With no `vhost`, it is yet to be created. Each method raises as the real one would."""

    def __init__(self, name: str, vhost: VirtualHost | None, default_queue_type: str) -> None:
        self.queues: dict[str, QueueSpec] = {}  # those that would be new
        self._existing: dict[str, QueueSpec] = {}
        self._exchanges: dict[str, ExchangeSpec] = {}
        self._matchers: dict[str, Matcher] = {}
        self._vhost = vhost
        self._default_queue_type = default_queue_type
        self._describe = QueueHost(name).describe
        for built_in, kind in BUILT_IN_EXCHANGES.items():
            self._matchers[built_in] = make_matcher(kind, {})

    async def start_from(self, existing: Sections) -> None:
        exchanges, queues = existing["exchanges"], existing["queues"]
        await paced_map(
            lambda r: self.declare_exchange(from_fields(r, document.Exchange)), exchanges
        )
        await paced_map(lambda r: self.declare_queue(from_fields(r, document.Queue)), queues)
        self._existing, self.queues = self.queues, {}

    def queue_count(self) -> int:
        return len(self.queues) + len(self._vhost.queues if self._vhost else self._existing)

    def declare_exchange(self, form: document.Exchange) -> None:
        spec = form.spec(checks.clean_name(check_name(form.name, "the name")))
        described = self._describe("exchange", spec.name)
        checks.check_exchange_arguments(spec, described)
        existing = self._vhost and self._vhost.exchanges.get(spec.name)
        if current := existing.spec if existing else self._exchanges.get(spec.name):
            checks.check_same_exchange(spec, current, described)
        else:
            checks.check_new_name("exchange", spec.name)
            self._exchanges[spec.name] = spec
            self._matchers[spec.name] = make_matcher(spec.type, spec.arguments)

    def declare_queue(self, form: document.Queue) -> None:
        name, arguments = check_name(checks.clean_name(form.name), "the name"), form.table()
        described = self._describe("queue", name)
        lasting = form.durable and not form.auto_delete
        kind = checks.queue_type(arguments, self._default_queue_type, lasting, described)
        spec = QueueSpec(name, kind, form.durable, form.auto_delete, arguments)
        if current := self._queue(name):
            checks.check_same_queue(spec, current, described)
        else:
            checks.check_new_name("queue", name)
            checks.check_new_queue(spec, False, described)
            self.queues[name] = spec

    def bind(self, form: document.Binding) -> None:
        to_exchange, arguments = form.destination_type == "exchange", table_of(form.arguments)
        name = checks.clean_name(form.destination)
        if to_exchange:
            self._matcher(name)
        elif self._queue(name) is None:
            raise NotFound(f"no {self._describe('queue', name)}")
        identity = binding_id(to_exchange, name, form.routing_key, arguments)
        source = checks.clean_name(form.source)
        self._matcher(source).check(Binding(source, None, identity, arguments))

    def _queue(self, name: str) -> QueueSpec | None:
        existing = self._vhost and self._vhost.queues.get(name)
        if existing and existing.owner is not None:
            raise ResourceLocked(f"{existing.describe()} is exclusive to a connection")
        return existing.spec if existing else self.queues.get(name) or self._existing.get(name)

    def _matcher(self, name: str) -> Matcher:
        checks.check_not_default(name)
        if existing := self._vhost and self._vhost.exchanges.get(name):
            return existing.matcher
        if name not in self._matchers:
            raise NotFound(f"no {self._describe('exchange', name)}")
        return self._matchers[name]
