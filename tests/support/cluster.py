"""Real broker processes that share a database."""

import base64
import json
import urllib.error
import urllib.request

from tests.support.process import BrokerProcess, free_port, wait_until


def call(node, method, path, body=None, login="guest:guest"):
    """The status and the decoded answer."""
    headers = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(node.http_url + path, data, headers, method=method)
    try:
        response = urllib.request.urlopen(request, timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.loads(response.read() or "null")


def get(node, path):
    status, answer = call(node, "GET", path)
    assert status == 200, answer
    return answer


class Cluster:
    def __init__(self, url, new_folder):
        self.url = url
        self.nodes = []
        self._new_folder = new_folder

    def add(self, *options, **where):
        """Starts a node with an empty data folder."""
        options = ["--cluster", self.url, "--peer-port", free_port(), *options]
        self.nodes.append(BrokerProcess(self._new_folder(), options, **where))
        node = self.nodes[-1].start()
        wait_until(lambda: call(node, "GET", "/api/overview")[0] == 200, "the node to answer")
        node.name = get(node, "/api/overview")["node"]
        return node

    def running(self):
        return [node for node in self.nodes if node.process.poll() is None and node.port]

    def urls(self):
        return [node.url for node in self.running() or self.nodes]

    def owner(self, vhost="%2F"):
        def find():
            status, answer = call(self.running()[0], "GET", f"/api/vhosts/{vhost}")
            return status == 200 and [n for n in self.running() if n.name == answer["node"]]

        return wait_until(find, "an owner")[0]

    def other(self, vhost="%2F"):
        owner = self.owner(vhost)
        return next(node for node in self.running() if node is not owner)

    def close(self):
        for node in self.nodes:
            node.kill()
        for node in self.nodes:
            assert "Traceback" not in node.log(), node.log()
