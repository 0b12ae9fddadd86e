"""`leveret bench`."""

from dataclasses import asdict, fields, replace
from typing import Annotated, Any

import typer

from leveret.bench.workload import SCENARIOS, STAMP_SIZE, ExchangeType, QueueType, Workload
from leveret.cli.output import write_facts, write_json
from leveret.cli.parameters import within
lazy from leveret.bench.launch import measure
lazy from leveret.bench.run import Result
lazy from leveret.client.url import parse_url

app = typer.Typer()


def _option(panel: str, text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **limits)


def _count(panel: str, text: str, least: int = 0, most: int = 1_000_000_000) -> Any:
    return _option(panel, text, callback=within(least, most), metavar="N")


def _seconds(panel: str, text: str) -> Any:
    return _option(panel, text, callback=within(0, 1_000_000), metavar="SECONDS")


_RUN, _SEND, _ROUTE, _RECEIVE = "Length and pace", "Publishing", "Routing", "Consuming"


@app.command()
def bench(
    context: typer.Context,
    url: Annotated[
        str,
        typer.Argument(metavar="URL", help="Any AMQP 0-9-1 broker.", envvar="LEVERET_BENCH_URL"),
    ] = "amqp://127.0.0.1:5672",
    scenario: Annotated[
        str,
        typer.Option(
            metavar="NAME", help=f"Other options alter it. One of {', '.join(SCENARIOS)}."
        ),
    ] = "small",
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    seconds: Annotated[float | None, _seconds(_RUN, "Publish for this long.")] = None,
    messages: Annotated[int | None, _count(_RUN, "Publish this many.", 1, 1 << 40)] = None,
    rate: Annotated[int | None, _count(_RUN, "Publishes a second; 0 is flat out.")] = None,
    in_flight: Annotated[int | None, _count(_RUN, "Most deliveries under way.", 1)] = None,
    patience: Annotated[float, _seconds(_RUN, "Give up after this long with no progress.")] = 30,
    size: Annotated[int | None, _count(_SEND, "Bytes in a body.", STAMP_SIZE, 1 << 29)] = None,
    producers: Annotated[int | None, _count(_SEND, "Publishing connections.", 1)] = None,
    persistent: Annotated[
        bool | None, _option(_SEND, "The delivery mode.", "--persistent/--transient")
    ] = None,
    confirms: Annotated[int | None, _count(_SEND, "Most unconfirmed for each producer.")] = None,
    transaction: Annotated[int | None, _count(_SEND, "Publishes in each transaction.")] = None,
    task_headers: Annotated[bool | None, _option(_SEND, "Properties like a task's.")] = None,
    priorities: Annotated[int | None, _count(_SEND, "Use priorities up to this.", 0, 255)] = None,
    spread: Annotated[
        float | None, _seconds(_SEND, "Delay the messages, to be due evenly over this long.")
    ] = None,
    queues: Annotated[int | None, _count(_ROUTE, "How many queues.", 1)] = None,
    queue_type: Annotated[QueueType | None, _option(_ROUTE, "Their type.")] = None,
    exchange: Annotated[ExchangeType | None, _option(_ROUTE, "The exchange's type.")] = None,
    bindings: Annotated[int | None, _count(_ROUTE, "In all; 0 is one a queue.", 0, 100_000)] = None,
    ttl: Annotated[
        int | None, _count(_ROUTE, "Expire into a dead-letter queue after N milliseconds.")
    ] = None,
    consumers: Annotated[int | None, _count(_RECEIVE, "Connections for each queue.", 1)] = None,
    prefetch: Annotated[int | None, _count(_RECEIVE, "Most unacked for each.", 0, 65_535)] = None,
    ack_every: Annotated[int | None, _count(_RECEIVE, "Deliveries per ack; 0 is auto-ack.")] = None,
    reply: Annotated[bool | None, _option(_RECEIVE, "Answer through direct reply-to.")] = None,
    replay: Annotated[bool | None, _option(_RECEIVE, "Fill first, and time the reading.")] = None,
) -> None:
    """Measure a broker's rate and latency, on queues that are made and removed for the run."""
    workload = _workload(scenario, context.params)
    result = measure(parse_url(url), workload, patience)
    if as_json:
        write_json({"scenario": scenario, **asdict(result)})
    else:
        write_facts({**_summary(scenario, result)}, indent="")
    raise typer.Exit(1 if result.faults else 0)


def _workload(scenario: str, options: dict[str, Any]) -> Workload:
    if scenario not in SCENARIOS:
        raise typer.BadParameter(f"the scenarios are {', '.join(SCENARIOS)}")
    names = (field.name for field in fields(Workload))
    given = {name: options[name] for name in names if options[name] is not None}
    for name, kind in (("queue_type", QueueType), ("exchange", ExchangeType)):
        if name in given:
            given[name] = kind(given[name])
    implied: dict[str, Any] = {}
    if "messages" in given:
        implied["seconds"] = 0
    if given.get("prefetch") and not SCENARIOS[scenario].ack_every:
        implied["ack_every"] = 1
    if given.get("ack_every") == 0:
        implied["prefetch"] = 0
    workload = replace(SCENARIOS[scenario], **implied | given)
    try:
        workload.check()
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return workload


def _summary(scenario: str, result: Result) -> dict[str, str]:
    workload = result.workload
    confirmed = f", {result.confirmed:,} confirmed" if result.confirmed else ""
    asked = f" (asked for {workload.rate * workload.copies:,})" if workload.rate else ""
    lines = {
        "Broker": result.broker,
        "Scenario": scenario + ("" if workload == SCENARIOS[scenario] else ", altered"),
        "Messages": f"{result.published:,} published{confirmed}, {result.delivered:,} delivered "
        f"in {result.seconds:.2f} s",
        "Rate": f"{result.rate:,.0f} deliveries/s{asked}, "
        f"{result.rate * workload.size / 1e6:,.1f} MB/s",
    }
    if result.latency_ms:
        figures = "  ".join(f"{name} {value:,.3f}" for name, value in result.latency_ms.items())
        lines["Lateness" if workload.spread else "Latency"] = f"{figures} ms"
    if result.faults:
        lines["FAULTS"] = ", ".join(f"{count:,} {name}" for name, count in result.faults.items())
    else:
        lines["Checked"] = "each arrived once, intact" + " and in order" * workload.keeps_order
    return lines
