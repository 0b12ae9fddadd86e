"""`python -m leveret.rabbitmq COMMAND ARGUMENTS...`. The image has a link for each command."""

import os
import signal
import sys
from importlib import import_module

from leveret.client.errors import ClientError
from leveret.rabbitmq.errors import CommandError
from leveret.rabbitmq.installation import Installation
lazy from leveret.server.logs import printable

_MODULES = {
    "rabbitmq-server": "server",
    "rabbitmqctl": "ctl",
    "rabbitmq-diagnostics": "ctl",
    "rabbitmqadmin": "admin",
    "rabbitmq-plugins": "plugins",
}


def main(name: str, *arguments: str) -> int:
    # A container's first process is deaf to signals for which it has no handler.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        installation = Installation(os.environ)
        # It moves the default data folder, so that LEVERET_DATA_DIR and a TOML file still win.
        os.environ["XDG_DATA_HOME"] = str(installation.mnesia)
        import_module(f"leveret.rabbitmq.{_MODULES[name]}").run(name, list(arguments), installation)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `rabbitmqctl list_queues | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ClientError, OSError) as error:
        print(f"{name}: {printable(str(error))}", file=sys.stderr)
        return error.status if isinstance(error, CommandError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
