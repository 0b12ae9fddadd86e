"""Prints Leveret's figures beside RabbitMQ's, in Markdown."""


def head(unit: str) -> None:
    print(f"| {unit} | Leveret | RabbitMQ | Leveret's lead |\n|---|--:|--:|--:|")


def row(title: str, figures: list[float], is_latency: bool = False) -> None:
    cells = [f"{figure:,.{2 if is_latency else 0}f}" for figure in figures]
    if len(figures) == 2:
        cells.append(f"{(figures[0] / figures[1]) ** (-1 if is_latency else 1):.1f}x")
    print(f"| {title} | {' | '.join([*cells, '', '', ''][:3])} |", flush=True)
