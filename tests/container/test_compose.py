"""docker/compose.yaml, run by Docker Compose. It can drive Podman too, through Podman's socket."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.container.engine import IMAGE, attempt, command, unique_name
from tests.support.process import free_port, wait_until

pytestmark = pytest.mark.container

FILE = Path(__file__).parents[2] / "docker/compose.yaml"


@pytest.fixture
def program(tmp_path):
    if command() == ["docker"]:
        yield command("compose")
        return
    socket = tmp_path / "podman.sock"
    with subprocess.Popen(command("system", "service", "--time=0", f"unix://{socket}")) as service:
        try:
            wait_until(socket.exists)
            yield ["docker-compose", "--host", f"unix://{socket}"]
        finally:
            service.terminate()


def test_celery_runs_tasks_beside_the_broker(program, tmp_path):
    project, images = unique_name(), tmp_path / "images.yaml"
    images.write_text(
        f"services: {{broker: {{image: {IMAGE}}}, worker: {{image: {IMAGE}-worker}}}}"
    )
    compose = [*program, "-p", project, "-f", FILE, "-f", images]
    env = os.environ | {"AMQP_PORT": str(free_port()), "HTTP_PORT": str(free_port())}

    def is_up():
        if command() == ["podman"]:  # without systemd, nothing runs its health checks
            for service in ("broker", "worker"):
                attempt("healthcheck", "run", f"{project}-{service}-1")
        return up.poll() is not None

    up = subprocess.Popen([*compose, "up", "--wait", "--no-build"], env=env)
    try:
        wait_until(is_up, seconds=90)
        assert up.returncode == 0
        client = [*compose, "exec", "-T", "worker", "python", "client.py"]
        output = subprocess.check_output(client, env=env, text=True, stdin=subprocess.DEVNULL)
        assert "direct: 42\n" in output
        assert "retry: booked on attempt 3\n" in output
    finally:
        up.kill()
        subprocess.run([*compose, "down", "--volumes", "--timeout=1"], env=env, check=True)
