"""A broker under measurement."""

import json
import os
import secrets
import subprocess
import sys
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, build_opener

from leveret.client.api import Api
from leveret.client.endpoints import find_endpoint
from leveret.client.errors import ClientError
from leveret.client.url import parse_url

PATIENCE_SECONDS = 120
EVERYTHING = dict.fromkeys(("configure", "write", "read"), ".*")


def bench(url: str, scenario: str, *options: str) -> dict:
    """The result of `leveret bench`."""
    command = [sys.executable, "-m", "leveret", "bench", f"--scenario={scenario}", "--json"]
    env = os.environ | {"LEVERET_BENCH_URL": url}
    done = subprocess.run([*command, *options], env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise RuntimeError(f"{scenario} failed: {done.stdout}")
    return json.loads(done.stdout)


class Browser:
    """Fetches from Leveret's HTTP port, logged in to both the API and the console."""

    def __init__(self, target: Target) -> None:
        login = parse_url(target.amqp)
        self._root = target.http
        self._opener = build_opener(HTTPCookieProcessor)
        basic = b64encode(f"{login.user}:{login.password}".encode()).decode()
        self._opener.addheaders = [("Authorization", f"Basic {basic}")]
        self.get("login", urlencode({"username": login.user, "password": login.password}).encode())

    def get(self, path: str, form: bytes | None = None) -> bytes:
        with self._opener.open(f"{self._root}/{path}", form, PATIENCE_SECONDS) as response:
            return response.read()


@dataclass(frozen=True)
class Target:
    amqp: str
    http: str
    amqps: str | None = None
    vhost: str = ""

    def url(self, tls: bool = False) -> str:
        return urlsplit(self.amqps if tls else self.amqp)._replace(path=self.vhost).geturl()

    def api(self) -> Api:
        login = parse_url(self.amqp)
        endpoint = find_endpoint(url=self.http, user=login.user, password=login.password)
        return Api(endpoint, PATIENCE_SECONDS)

    def is_leveret(self) -> bool:
        return self.api().get("overview")["product_name"] == "Leveret"

    def browser(self) -> Browser:
        return Browser(self)

    def memory(self) -> int:
        return self.api().get("nodes")[0]["mem_used"]

    @contextmanager
    def own_vhost(self) -> Iterator[Target]:
        """The same broker, in a vhost that is deleted afterwards."""
        name = f"benchmarks-{secrets.token_hex(4)}"
        self.api().put("vhosts", name, body={})
        try:
            self.api().put("permissions", name, parse_url(self.amqp).user, body=EVERYTHING)
            yield replace(self, vhost=name)
        finally:
            try:
                self.api().delete("vhosts", name)
            except ClientError as error:  # RabbitMQ may not answer for a crowded one
                print(f"The vhost {name} may be left over: {error}", file=sys.stderr)
