"""`rabbitmqctl` and `rabbitmq-diagnostics`, which here take the same commands.

Each public function of `changes`, `checks` and `listings` is the command of that name, and its
parameters after the first are the command's arguments.
"""

import inspect
import os
import socket

from leveret.client.api import Api, ApiError
from leveret.client.endpoints import LocalEndpoint, Unreachable, data_folder
from leveret.rabbitmq.arguments import Parser
from leveret.rabbitmq.ctl import changes, checks, listings
from leveret.rabbitmq.ctl.session import FAILED, UNAVAILABLE, Session
from leveret.rabbitmq.errors import CommandError
from leveret.rabbitmq.installation import Installation

_COMMANDS = {
    name: function
    for module in (checks, listings, changes)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}


def run(program: str, arguments: list[str], _: Installation) -> None:
    parser = _parser(program)
    given = parser.read(arguments)
    name, *words = given.words
    if name not in _COMMANDS:
        parser.error(f"Leveret has no command {name}")
    if given.node:
        _check_is_here(given.node)
    patience = given.timeout if given.timeout and 0 < given.timeout < 1e6 else None
    session = Session(Api(LocalEndpoint(data_folder(None)), patience or 300), given)
    try:
        inspect.signature(_COMMANDS[name]).bind(session, *words)
    except TypeError:
        parser.error(f"expected {_usage(name)}")
    try:
        _COMMANDS[name](session, *words)
    except Unreachable as error:
        raise CommandError(str(error), UNAVAILABLE) from None
    except ApiError as error:
        raise CommandError(str(error), UNAVAILABLE if error.status >= 500 else FAILED) from None


def _parser(program: str) -> Parser:
    parser = Parser(program, "commands:\n" + "\n".join(f"  {_usage(name)}" for name in _COMMANDS))
    option = parser.add_argument
    option("-p", "--vhost", default="/")
    option("-n", "--node", help="must be on this machine")
    option("-t", "--timeout", type=float, metavar="SECONDS")
    option("-q", "--quiet", action="store_true", help="leave out the informational lines")
    option("-s", "--silent", action="store_true", help="leave out the table's heading too")
    option("--no-table-headers", action="store_true")
    option("--formatter", choices=("table", "pretty_table", "json", "csv"), default="table")
    option("--pre-hashed-password", action="store_true", help="for add_user")
    option("--apply-to", default="all", help="for policies")
    option("--priority", type=int, default=0, help="for policies")
    for flag in ("--description", "--tags", "--default-queue-type"):
        option(flag, help="for add_vhost")
    for flag in ("--if-empty", "--if-unused"):
        option(flag, action="store_true", help="for delete_queue")
    option("-P", "--pid", help="for wait")
    parser.accept("-l", "--longnames")
    return parser


def _usage(name: str) -> str:
    _, *parameters = inspect.signature(_COMMANDS[name]).parameters.values()
    words = [name]
    for each in parameters:
        word = each.name.upper() + ("..." if each.kind is each.VAR_POSITIONAL else "")
        words.append(word if each.default is each.empty else f"[{word}]")
    return " ".join(words)


def _check_is_here(node: str) -> None:
    """Answering for another node would be a lie."""
    host = node.partition("@")[2].partition(".")[0]
    here = ("", "localhost", socket.gethostname().partition(".")[0])
    if host not in here and node != os.environ.get("RABBITMQ_NODENAME"):
        raise CommandError(f"{node} is on another machine. Run the command there", UNAVAILABLE)
