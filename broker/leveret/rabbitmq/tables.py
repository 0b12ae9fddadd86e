"""Rows of text, in the layouts that scripts expect of RabbitMQ's commands."""

from collections.abc import Iterable, Sequence

from leveret.server.logs import printable

Cells = Sequence[str]


def print_tabbed(rows: Iterable[Cells]) -> None:
    for row in rows:
        print("\t".join(map(printable, row)))


def print_boxed(columns: Cells, rows: Iterable[Cells]) -> None:
    heading, *body = [list(map(printable, row)) for row in (columns, *rows)]
    widths = [max(map(len, cells)) for cells in zip(heading, *body, strict=True)]
    bar = "+" + "+".join("-" * (width + 2) for width in widths) + "+"

    def line(row: Cells, align: str) -> str:
        cells = (f"{cell:{align}{width}}" for cell, width in zip(row, widths, strict=True))
        return f"| {' | '.join(cells)} |"

    print(bar, line(heading, "^"), bar, *(line(row, "<") for row in body), bar, sep="\n")
