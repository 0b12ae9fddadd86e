from leveret.management.console import attention, charts
from leveret.management.console.visits import Context, Section, Visit
from leveret.management.operator import MONITORING
from leveret.management.views.totals import nodes, overview

section = Section()


@section.page("")
async def show_overview(visit: Visit) -> Context:
    operator = visit.operator
    history = await visit.node.sampler.history(operator.monitored_vhosts())
    usage = visit.node.sampler.usage_history()
    return {
        "totals": await overview(operator),
        "rates": charts.rate_chart(history),
        "depths": charts.depth_chart(history),
        "memory": charts.memory_chart(usage),
        "disk": charts.disk_chart(usage),
        "concerns": await attention.concerns(visit, operator.vhosts()),
        "nodes": await nodes(operator) if operator.has(MONITORING) else [],
    }
