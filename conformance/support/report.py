"""The table that ends a run: outcomes by area, then the rule behind each failure."""

from collections import Counter, defaultdict
from pathlib import PurePath

import pytest

COLUMNS = {
    "passed": "passed",
    "failed": "failed",
    "error": "failed",
    "xfailed": "differ",
    "skipped": "skipped",
}
HEADINGS = list(dict.fromkeys(COLUMNS.values()))


def area_of(report: pytest.TestReport) -> str:
    """`protocol/test_exchange_bindings.py` is the area `protocol: exchange bindings`."""
    path = PurePath(report.fspath)
    return f"{path.parent.name}: {path.stem.removeprefix('test_').replace('_', ' ')}"


def write_summary(terminal: pytest.TerminalReporter) -> None:
    areas: defaultdict[str, Counter] = defaultdict(Counter)
    broken = set()
    for outcome, column in COLUMNS.items():
        for report in terminal.stats.get(outcome, []):
            areas[area_of(report)][column] += 1
            if column == "failed" and isinstance(report, pytest.TestReport):
                broken.add((dict(report.user_properties)["rule"], report.nodeid))
    if not areas:
        return

    rows = [*sorted(areas.items()), ("total", sum(areas.values(), Counter()))]
    width = max(map(len, areas))
    terminal.section("conformance by area")
    terminal.line("area".ljust(width) + "".join(f"{heading:>9}" for heading in HEADINGS))
    for area, counts in rows:
        cells = "".join(f"{counts[heading] or '-':>9}" for heading in HEADINGS)
        terminal.line(area.ljust(width) + cells, red=bool(counts["failed"]))
    if broken:
        terminal.section("rules broken")
        for rule, case in sorted(broken):
            terminal.line(f"{rule}: {case}")
