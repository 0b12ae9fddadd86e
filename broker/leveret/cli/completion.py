"""Asks the broker for names, for the shell to complete."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import typer

from leveret.client.api import Api
from leveret.client.endpoints import find_endpoint
from leveret.client.errors import ClientError

_SECONDS = 2
_IN_A_VHOST = ("queues", "exchanges", "policies")
# A shell puts a name on the command line unquoted, and clients choose the names.
_HARMLESS = re.compile(r"[\w./][\w./:@%+=,-]*")


def default_vhost(api: Api) -> str:
    names: list[str] = [row["name"] for row in api.get("vhosts", query={"columns": "name"})]
    if "/" in names:
        return "/"
    if len(names) == 1:
        return names[0]
    if not names:
        raise ClientError("there is no vhost that you may use. See `leveret vhost add --help`")
    raise ClientError("say which vhost with --vhost. `leveret list vhosts` shows them")


def names_of(kind: str) -> Callable[[typer.Context, str], list[str]]:
    def complete(context: typer.Context, incomplete: str) -> list[str]:
        given = context.params
        try:
            folder = Path(given["data_dir"]) if given.get("data_dir") else None
            login = given.get("url"), given.get("user"), None, given.get("ca_file")
            api, path = Api(find_endpoint(folder, *login, may_ask=False), _SECONDS), [kind]
            if kind in _IN_A_VHOST:
                vhost = given.get("vhost") or os.environ.get("LEVERET_VHOST")
                path.append(vhost or default_vhost(api))
            names = [row["name"] for row in api.get(*path, query={"columns": "name"})]
        except ClientError:
            return []
        return [name for name in names if name.startswith(incomplete) and _HARMLESS.fullmatch(name)]

    return complete
