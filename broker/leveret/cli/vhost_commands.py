"""`leveret vhost`."""

from typing import Annotated, Literal
lazy from shlex import quote

import typer

from leveret.cli import output
from leveret.cli.limits import change_limits
from leveret.cli.list_command import write_listing
from leveret.cli.output import Row
from leveret.cli.parameters import NewName, Pairs, VhostName, tags_of
from leveret.cli.session import Session, with_session
from leveret.client.errors import ClientError
from leveret.quantities import counted

vhosts = typer.Typer(no_args_is_help=True, help="Manage virtual hosts and their limits.")
app = typer.Typer()
app.add_typer(vhosts, name="vhost")

Description = Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="May be repeated.")]
QueueType = Annotated[
    Literal["classic", "quorum", "stream"] | None,
    typer.Option("--default-queue-type", help="For queues that name none."),
]


@vhosts.command()
@with_session(vhost=None)
def add(
    session: Session,
    name: NewName,
    description: Description = None,
    tags: Tags = None,
    queue_type: QueueType = None,
) -> None:
    """Add a vhost."""
    if session.api.find("vhosts", name):
        raise ClientError(f"there already is a vhost {name!r}. `leveret vhost set` changes it")
    session.api.put("vhosts", name, body=_given(description, tags, queue_type))
    session.done(f"Added vhost {name!r}", name=name)
    if not session.as_json:
        output.note(f"Let a user in with `leveret user grant USER --vhost {quote(name)}`")


@vhosts.command("list")
@with_session(vhost=None)
def list_vhosts(session: Session) -> None:
    """List the vhosts."""
    write_listing(session, "vhosts")


@vhosts.command("set")
@with_session(vhost=None)
def change(
    session: Session,
    name: VhostName,
    description: Description = None,
    tags: Tags = None,
    queue_type: QueueType = None,
) -> None:
    """Change a vhost's description, tags or default queue type."""
    if not (changes := _given(description, tags, queue_type)):
        raise typer.BadParameter("give --description, --tag or --default-queue-type")
    session.look_up("vhost", name)
    session.api.put("vhosts", name, body=changes)
    session.done(f"Changed vhost {name!r}")


def _given(description: str | None, tags: list[str] | None, queue_type: str | None) -> Row:
    fields = {
        "description": description,
        "tags": tags_of(tags) if tags else None,
        "default_queue_type": queue_type,
    }
    return {name: value for name, value in fields.items() if value is not None}


@vhosts.command(epilog="Example: leveret vhost limit shop max-queues=500 max-connections=none")
@with_session(vhost=None)
def limit(session: Session, name: VhostName, limits: Pairs = None) -> None:
    """Show or set a vhost's max-connections and max-queues."""
    change_limits(session, "vhost", name, limits)


@vhosts.command()
@with_session(vhost=None, asks=True)
def delete(session: Session, name: VhostName) -> None:
    """Delete a vhost, with everything in it."""
    found, contents = session.look_up("vhost", name), "everything in it"
    if "problem" not in found:
        queues = counted(len(session.api.get("queues", name, query={"columns": "name"})), "queue")
        contents += f", including {queues} and {counted(found.get('messages', 0), 'message')}"
    session.confirm(f"delete vhost {name!r} with {contents}")
    session.api.delete("vhosts", name)
    session.done(f"Deleted vhost {name!r}")
