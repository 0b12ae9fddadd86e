import json
import subprocess
from datetime import datetime

from conformance.support.api import Api
from tests.support.process import LEVERET

FORGERY = "x\n2030-01-01 ERROR forged \x1b[2J"


def log_a_clients_text(broker):
    shovel = {"component": "shovel", "name": FORGERY, "vhost": "/", "value": {}}
    Api(broker.http_url).post("definitions", {"parameters": [shovel]})
    broker.stop()
    return broker.log().splitlines()


def test_json_logs_are_one_object_a_line(start_broker):
    entries = list(map(json.loads, log_a_clients_text(start_broker("--log-format", "json"))))

    assert [entry["level"] for entry in entries] == ["info", "warning", "info"]
    assert FORGERY in entries[1]["message"]
    assert datetime.fromisoformat(entries[0]["time"]).tzinfo is not None


def test_a_clients_text_cannot_forge_a_line_or_drive_a_terminal(broker):
    (line,) = [line for line in log_a_clients_text(broker) if "forged" in line]

    assert "WARNING" in line
    assert line.isprintable()


def test_a_bad_setting_stops_the_start_with_one_line():
    result = subprocess.run([LEVERET, "serve", "--port", "x"], capture_output=True, text=True)

    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert result.stderr.startswith("leveret: --port")
