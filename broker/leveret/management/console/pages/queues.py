from collections.abc import Callable
from functools import partial
from operator import attrgetter

from leveret.connections.deliveries import Subscription
from leveret.management import listings, topology
from leveret.management.console import charts
from leveret.management.console.links import link, object_link
from leveret.management.console.paging import main_list, side_list
from leveret.management.console.visits import Context, Done, Section, Visit
from leveret.management.forms import QueueForm
from leveret.management.listing import Listing
from leveret.management.sampling import Sampler
from leveret.management.views.clients import consumer_view
from leveret.management.views.stats import DELIVERED, PUBLISHED
from leveret.management.views.topology import oldest_message_age, queue_view
from leveret.quantities import counted
from leveret.queues.queue import Queue

section = Section()


def _sort_keys(sampler: Sampler) -> dict[str, Callable[[Queue], object]]:
    return {
        "vhost": attrgetter("host.name"),
        "type": attrgetter("spec.type"),
        "messages_ready": attrgetter("tally.ready"),
        "messages_unacknowledged": attrgetter("tally.held"),
        "consumers": lambda queue: len(queue.consumers),
        "message_stats.publish_details.rate": sampler.ranking_by_rate(
            slice(PUBLISHED, PUBLISHED + 1)
        ),
        "message_stats.deliver_get_details.rate": sampler.ranking_by_rate(DELIVERED),
    }


@section.page("queues")
async def list_queues(visit: Visit) -> Context:
    listing = listings.queues(visit.operator, visit.get("vhost"))
    return {"sheet": await main_list(visit, listing, _sort_keys(visit.node.sampler))}


@section.page("queue")
async def show_queue(visit: Visit) -> Context:
    vhost, queue = visit.operator.vhost(visit["vhost"]), topology.queue(*visit.named)
    history = await visit.node.sampler.history([queue])
    subscriptions = [each for each in queue.consumers if isinstance(each, Subscription)]
    consumers = Listing(subscriptions, partial(consumer_view, visit.node), str)
    bindings = listings.chosen_bindings(vhost.name, topology.bindings_to(vhost, queue))
    return {
        "queue": queue_view(visit.node, queue),
        "waiting": queue.tally.live - queue.tally.ready - queue.tally.held,
        "oldest": oldest_message_age(queue),
        "rates": charts.rate_chart(history),
        "depths": charts.depth_chart(history),
        "consumers": await side_list(visit, consumers, "consumers"),
        "bindings": await side_list(visit, bindings, "bindings"),
    }


@section.action(
    "declare-queue", arguments=r"\barg\b|table|exchange", auto_delete="auto-delete", name=""
)
async def declare(visit: Visit) -> Done:
    fields = await visit.fields()
    vhost, name = fields.exact("vhost"), fields["name"]
    form = QueueForm(
        type=fields["type"],
        durable=fields.flag("durable"),
        auto_delete=fields.flag("auto_delete"),
        arguments=fields.table("arguments"),
    )
    is_new = await topology.put_queue(visit.operator, vhost, name, form)
    message = f"Declared queue {name}" if is_new else f"Queue {name} exists already"
    return Done(message, object_link("queue", vhost, name))


@section.action("change-arguments", arguments="")
async def change_arguments(visit: Visit) -> Done:
    await topology.change_arguments(*visit.named, (await visit.fields()).table("arguments"))
    return Done("Saved the arguments")


@section.action("purge-queue")
async def purge(visit: Visit) -> Done:
    return Done(f"Purged {counted(await topology.purge_queue(*visit.named), 'message')}")


@section.action("delete-queue")
async def delete(visit: Visit) -> Done:
    await topology.delete_queue(*visit.named)
    return Done(f"Deleted queue {visit['name']}", link("queues"))
