"""Checks an installed Leveret as a user would: `python smoke.py compiled` (or `interpreted`)."""

import re
import signal
import subprocess
import sys
import tempfile
import urllib.request
from importlib.metadata import entry_points
from pathlib import Path

import pika

from leveret.testing import EmbeddedBroker

LEVERET = Path(sys.executable).with_name("leveret")


def round_trip(url):
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare("jobs", durable=True)
        channel.basic_publish("", "jobs", b"hello", pika.BasicProperties(delivery_mode=2))
        assert channel.basic_get("jobs", auto_ack=True)[2] == b"hello"


def check_server(mode, data_dir):
    command = [LEVERET, "serve", "--port", "0", "--http-port", "0", "--data-dir", data_dir]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            greeting = next((line for line in server.stderr if "listening" in line), "no greeting")
            assert f"({mode})" in greeting, greeting
            round_trip(re.search(r"amqp://[\d.:]+", greeting)[0])
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            http_url = re.search(r"http://[\d.:]+", greeting)[0]
            for page in ("/metrics", "/"):
                with direct.open(http_url + page, timeout=60) as response:
                    assert response.read()
        finally:
            server.send_signal(signal.SIGTERM)
        log = server.stderr.read()
    assert (server.returncode, "Traceback" in log) == (0, False), log


def main(mode):
    with tempfile.TemporaryDirectory() as data_dir:
        check_server(mode, data_dir)
    with EmbeddedBroker() as broker:
        round_trip(broker.url)
    # This imports every command, and so the libraries that they need.
    subprocess.run([LEVERET, "run", "--", "sh", "-c", 'test -n "$AMQP_URL"'], check=True)
    assert "leveret" in entry_points(group="pytest11").names


if __name__ == "__main__":
    main(sys.argv[1])
