"""Docker or Podman, as run.sh chose, with the image that it built."""

import json
import os
import subprocess
import uuid

from tests.support.process import free_port, wait_until

IMAGE = "leveret-test"


def command(*words):
    assert "TEST_ENGINE" in os.environ, "run these tests with `make test-docker`"
    return [os.environ["TEST_ENGINE"], *map(str, words)]


def attempt(*words):
    return subprocess.run(command(*words), capture_output=True, text=True, timeout=120)


def engine(*words):
    done = attempt(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unique_name():
    return f"leveret-test-{uuid.uuid4().hex[:8]}"


class Container:
    """Its AMQP and HTTP ports are published on `address`, unless that is None."""

    def __init__(self, address="127.0.0.1"):
        self.name = unique_name()
        self.port, self.http_port = free_port(), free_port()
        self.url = f"amqp://guest:guest@{address}:{self.port}/%2F"
        self.http_url = f"http://{address}:{self.http_port}"
        self.options = ["--name", self.name]
        if address:
            self.options += [f"-p{address}:{self.port}:5672", f"-p{address}:{self.http_port}:15672"]

    def start(self, *options, arguments=()):
        engine("run", "--detach", *self.options, *options, IMAGE, *arguments)
        wait_until(lambda: "Server startup complete" in self.log() or not self.state()["Running"])
        assert self.state()["Running"], self.log()
        return self

    def log(self):
        done = attempt("logs", self.name)
        return done.stdout + done.stderr

    def details(self):
        return json.loads(engine("container", "inspect", self.name))[0]

    def state(self):
        return self.details()["State"]

    def bash(self, script, *options):
        return engine("exec", *options, self.name, "bash", "-ec", script)

    def remove(self):
        attempt("kill", self.name)
        attempt("rm", "--force", "--volumes", self.name)
