"""Runs the suite on a throw-away RabbitMQ: `python -m conformance.reference [pytest arguments]`.

The first run installs RabbitMQ with micromamba, into RABBITMQ_PREFIX or else the user's cache.
`python -m conformance.reference --run COMMAND...` runs any command beside one instead, with
TEST_RABBITMQ_URL and TEST_RABBITMQ_HTTP_URL pointing at it. Where those are set, none is started.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from conformance.support.processes import HOST, free_ports, serving

VERSION = "4.2.5"
SERVER = "lib/rabbitmq/sbin/rabbitmq-server"
SUITE = Path(__file__).parent
URL_VARIABLE = "TEST_RABBITMQ_URL"
HTTP_URL_VARIABLE = "TEST_RABBITMQ_HTTP_URL"


class Reference(NamedTuple):
    url: str
    http_url: str


def install() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    default = cache / "leveret-conformance" / f"rabbitmq-{VERSION}"
    prefix = Path(os.environ.get("RABBITMQ_PREFIX") or default).resolve()
    if not (prefix / SERVER).exists():
        if shutil.which("micromamba") is None:
            sys.exit("Installing RabbitMQ needs micromamba, which is not on the PATH.")
        print(f"Installing RabbitMQ {VERSION} into {prefix}", flush=True)
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
        command += ["--channel", "conda-forge", f"rabbitmq-server={VERSION}"]
        subprocess.run(command, check=True)
    return prefix


@contextmanager
def rabbitmq() -> Iterator[Reference]:
    """The RabbitMQ that the environment points at, or else a new one."""
    if url := os.environ.get(URL_VARIABLE):
        if not (http_url := os.environ.get(HTTP_URL_VARIABLE)):
            raise RuntimeError(f"{URL_VARIABLE} is set, so {HTTP_URL_VARIABLE} must be too")
        yield Reference(url, http_url)
        return
    with started(1) as (reference,):
        yield reference


@contextmanager
def started(count: int) -> Iterator[list[Reference]]:
    """New nodes, which form one cluster."""
    prefix, (mapper_port,) = install(), free_ports(1)
    names = [f"node{number}@localhost" for number in range(count)]
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env = os.environ | {
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(mapper_port),
        }
        # Erlang would otherwise start its port mapper as a daemon, which outlives the run.
        stack.enter_context(serving([prefix / "bin" / "epmd"], mapper_port, home / "epmd.log", env))
        yield [
            stack.enter_context(_node(prefix, home / name, env, name, names[:number]))
            for number, name in enumerate(names)
        ]


@contextmanager
def _node(prefix: Path, folder: Path, env: dict, name: str, peers: list) -> Iterator[Reference]:
    port, http_port, distribution_port = free_ports(3)
    folder.mkdir()
    settings, plugins = folder / "rabbitmq.conf", folder / "enabled_plugins"
    settings.write_text(
        f"listeners.tcp.1 = {HOST}:{port}\n"
        f"management.tcp.ip = {HOST}\n"
        f"management.tcp.port = {http_port}\n"
        f"distribution.listener.interface = {HOST}\n"
        "log.console = true\n"
        "log.file = false\n"
        + "".join(
            f"cluster_formation.classic_config.nodes.{number} = {peer}\n"
            for number, peer in enumerate(peers, 1)
        )
    )
    plugins.write_text("[rabbitmq_consistent_hash_exchange, rabbitmq_management].\n")
    env = env | {
        "RABBITMQ_NODENAME": name,
        "RABBITMQ_DIST_PORT": str(distribution_port),
        "RABBITMQ_CONFIG_FILE": str(settings),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(plugins),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
        # With these two the start script becomes the Erlang process, so signals reach the broker.
        "RABBITMQ_ALLOW_INPUT": "1",
        "RABBITMQ_SERVER_START_ARGS": "-noinput",
    }
    with serving([prefix / SERVER], port, folder / "rabbitmq.log", env) as server:
        # Plugins start before the AMQP listener does, so the HTTP API is up too.
        yield Reference(server.url, f"http://{HOST}:{http_port}")


def main(arguments: list[str]) -> int:
    # Unwinding stops the broker, which the default action for SIGTERM would leave running.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    with rabbitmq() as reference:
        command = arguments[1:] if arguments[:1] == ["--run"] else _suite(arguments, reference)
        env = os.environ | {URL_VARIABLE: reference.url, HTTP_URL_VARIABLE: reference.http_url}
        return subprocess.call(command, env=env)


def _suite(arguments: list[str], reference: Reference) -> list[str]:
    paths = [Path(argument.partition("::")[0]).resolve() for argument in arguments]
    if not any(path.exists() and path.is_relative_to(SUITE.resolve()) for path in paths):
        arguments = [str(SUITE), *arguments]
    where = [f"--url={reference.url}", f"--http-url={reference.http_url}"]
    return [sys.executable, "-m", "pytest", *arguments, *where]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
