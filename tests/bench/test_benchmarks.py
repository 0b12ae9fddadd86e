"""The scripts in benchmarks/ still run."""

import subprocess
import sys

from benchmarks import isolation, lookups
from benchmarks.target import Target


def test_each_case_gets_a_row_with_a_rate(broker, pytestconfig):
    cases = ["odd_sizes", "basic_get", "queue_churn", "many_connections", "pika_acked", "http_get"]
    cases += ["round_trips", "commits", "user_changes"]
    options = ["--leveret", broker.url, broker.http_url, "--seconds", "0.01", "--only", *cases]

    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", *options], cwd=pytestconfig.rootpath, text=True
    )

    cells = [line.split("|")[2].strip() for line in output.splitlines() if line.startswith("| ")]
    rates = [int(cell.replace(",", "")) for cell in cells if cell != "Leveret"]
    assert len(rates) == len(cases) + 2  # a client's case has two sizes
    assert min(rates) > 0


def figures_in(table):
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    return {title: [float(cell) for cell in cells] for title, *cells in rows}


def test_each_lookup_gets_a_time_at_both_sizes(broker, monkeypatch, capsys):
    monkeypatch.setattr(lookups, "SIZES", (2, 5))
    monkeypatch.setattr(lookups, "_SECONDS_TO_NOTICE", 0)

    lookups.run([Target(broker.url, broker.http_url)])

    times = figures_in(capsys.readouterr().out)
    assert len(times) == 10
    assert all(small > 0 and large > 0 for small, large in times.values())


def test_each_step_gets_its_bystanders_round_trips(broker, monkeypatch, capsys):
    monkeypatch.setattr(isolation, "MESSAGES", 10_000)

    isolation.run([isolation.removal], Target(broker.url, broker.http_url))

    steps = figures_in(capsys.readouterr().out)
    assert list(steps) == ["Purge 10,000 persistent messages", "Delete 10,000 persistent messages"]
    assert all(max(trips) > 0 for _, *trips in steps.values())
