"""The scripts in benchmarks/ still run."""

import subprocess
import sys


def test_each_case_gets_a_row_with_a_rate(broker, pytestconfig):
    cases = ["odd_sizes", "basic_get", "queue_churn", "many_connections", "pika_acked", "http_get"]
    options = ["--leveret", broker.url, broker.http_url, "--seconds", "0.01", "--only", *cases]

    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", *options], cwd=pytestconfig.rootpath, text=True
    )

    cells = [line.split("|")[2].strip() for line in output.splitlines() if line.startswith("| ")]
    rates = [int(cell.replace(",", "")) for cell in cells if cell != "Leveret"]
    assert len(rates) == len(cases) + 2  # a client's case has two sizes
    assert min(rates) > 0
