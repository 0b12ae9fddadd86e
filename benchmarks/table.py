"""Prints Leveret's figures beside RabbitMQ's, in Markdown."""


def head(unit: str, *more: str) -> None:
    titles = ["Leveret", "RabbitMQ", "Leveret's lead", *more]
    print(f"| {unit} | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")


def row(title: str, figures: list[float], *more: str, is_time: bool = False) -> None:
    cells = [f"{figure:,.{2 if is_time and figure < 10 else 0}f}" for figure in figures]
    if len(figures) == 2:
        cells.append(f"{(figures[0] / figures[1]) ** (-1 if is_time else 1):.1f}x")
    print(f"| {title} | {' | '.join([*[*cells, '', ''][:3], *more])} |", flush=True)
