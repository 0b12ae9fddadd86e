"""Runs the suite on a throw-away RabbitMQ: `python -m conformance.reference [pytest arguments]`.

The first run installs RabbitMQ with micromamba, into RABBITMQ_PREFIX or else the user's cache.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.support.processes import HOST, Server, free_ports, serving

VERSION = "4.2.5"
SERVER = "lib/rabbitmq/sbin/rabbitmq-server"
SUITE = Path(__file__).parent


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
def rabbitmq(prefix: Path, folder: Path) -> Iterator[Server]:
    port, distribution_port, mapper_port = free_ports(3)
    settings, plugins = folder / "rabbitmq.conf", folder / "enabled_plugins"
    settings.write_text(
        f"listeners.tcp.1 = {HOST}:{port}\n"
        f"distribution.listener.interface = {HOST}\n"
        "log.console = true\n"
        "log.file = false\n"
    )
    plugins.write_text("[rabbitmq_consistent_hash_exchange].\n")
    env = os.environ | {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "LC_ALL": "C.UTF-8",
        "ERL_EPMD_ADDRESS": HOST,
        "ERL_EPMD_PORT": str(mapper_port),
        "RABBITMQ_NODENAME": "conformance@localhost",
        "RABBITMQ_DIST_PORT": str(distribution_port),
        "RABBITMQ_CONFIG_FILE": str(settings),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(plugins),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
        # With these two the start script becomes the Erlang process, so signals reach the broker.
        "RABBITMQ_ALLOW_INPUT": "1",
        "RABBITMQ_SERVER_START_ARGS": "-noinput",
    }
    # Erlang would otherwise start its port mapper as a daemon, which outlives the run.
    with (
        serving([prefix / "bin" / "epmd"], mapper_port, folder / "epmd.log", env),
        serving([prefix / SERVER], port, folder / "rabbitmq.log", env) as server,
    ):
        yield server


def main(arguments: list[str]) -> int:
    # Unwinding stops the broker, which the default action for SIGTERM would leave running.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    prefix = install()
    paths = [Path(argument.partition("::")[0]).resolve() for argument in arguments]
    if not any(path.exists() and path.is_relative_to(SUITE.resolve()) for path in paths):
        arguments = [str(SUITE), *arguments]
    with tempfile.TemporaryDirectory() as folder, rabbitmq(prefix, Path(folder)) as server:
        return subprocess.call([sys.executable, "-m", "pytest", *arguments, f"--url={server.url}"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
