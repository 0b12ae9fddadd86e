"""`leveret user`."""

import sys
from typing import Annotated, Any
lazy from shlex import quote

import typer

from leveret.cli import output
from leveret.cli.completion import names_of
from leveret.cli.limits import change_limits
from leveret.cli.list_command import write_listing
from leveret.cli.parameters import NewName, Pairs, UserName, not_empty, tags_of
from leveret.cli.session import Session, can_ask, with_session
from leveret.client.errors import ClientError
from leveret.quantities import counted

users = typer.Typer(no_args_is_help=True, help="Manage users, their passwords and permissions.")
app = typer.Typer()
app.add_typer(users, name="user")

_EVERYTHING = ".*"
_ACTIONS = ("configure", "write", "read")
_TAGS = ("administrator", "monitoring", "policymaker", "management", "impersonator")
_TAGS_HELP = f"Those with a meaning are {', '.join(_TAGS)}."

Password = Annotated[
    str | None,
    typer.Option(
        "--password",
        metavar="TEXT",
        callback=not_empty,
        help="Others on this machine can see it. Better to be asked, or to pipe it in.",
    ),
]
Topic = Annotated[
    str | None,
    typer.Option(
        metavar="EXCHANGE",
        callback=not_empty,
        autocompletion=names_of("exchanges"),
        help="The permission is for the routing keys of this topic exchange.",
    ),
]


def _pattern(text: str) -> Any:
    return typer.Option(metavar="REGEX", help=text)


@users.command()
@with_session(vhost="Where the user may do everything. By default /, or the only one.")
def add(
    session: Session,
    name: NewName,
    admin: Annotated[bool, typer.Option("--admin", help="Short for --tag administrator.")] = False,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help=_TAGS_HELP, autocompletion=lambda: list(_TAGS)),
    ] = None,
    password: Password = None,
    no_permissions: Annotated[
        bool, typer.Option("--no-permissions", help="Grant nothing for now.")
    ] = False,
) -> None:
    """Add a user who can use a vhost. Asks for the password, or reads it from a pipe."""
    if session.api.find("users", name):
        raise ClientError(f"there already is a user {name!r}. See `leveret user password --help`")
    vhost = None if no_permissions else session.look_up("vhost", session.vhost)["name"]
    given = _checked_tags([*(tags or ()), *(["administrator"] if admin else ())])
    session.api.put("users", name, body={"password": password or _password(name), "tags": given})
    if vhost is not None:
        session.api.put("permissions", vhost, name, body=dict.fromkeys(_ACTIONS, _EVERYTHING))
    rights = (
        f"may configure, write and read in vhost {vhost!r}" if vhost else "may use no vhost yet"
    )
    session.done(f"Added user {name!r}, who {rights}", name=name, tags=given, vhost=vhost)
    if not given and not session.as_json:
        command = f"leveret user tags {quote(name)} administrator"
        output.note(f"The console and the HTTP API also need a tag, as from `{command}`")


@users.command("list")
@with_session(vhost=None)
def list_users(session: Session) -> None:
    """List the users."""
    write_listing(session, "users")


@users.command("password")
@with_session(vhost=None, asks=True)
def change_password(
    session: Session,
    name: UserName,
    password: Password = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Leave none, so only a certificate logs in.")
    ] = False,
) -> None:
    """Change a user's password. Asks for it, or reads it from a pipe."""
    if clear and password:
        raise typer.BadParameter("give --password or --clear, not both")
    tags = session.look_up("user", name)["tags"]
    if clear:
        session.confirm(f"remove the password of user {name!r}")
    secret = {"password_hash": ""} if clear else {"password": password or _password(name)}
    session.api.put("users", name, body={"tags": tags} | secret)
    session.done(f"{'Removed' if clear else 'Changed'} the password of user {name!r}")


def _password(name: str) -> str:
    if can_ask():
        question = f"Password for {name!r}"
        return str(typer.prompt(question, hide_input=True, confirmation_prompt="Again", err=True))
    try:
        password = sys.stdin.buffer.readline(1 << 16).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise ClientError("the password is not UTF-8 text") from None
    if not password:
        raise ClientError(
            "there is no terminal to ask for the password at. Pipe it in, or use `docker exec -it`"
        )
    return password


@users.command("tags")
@with_session(vhost=None)
def set_tags(
    session: Session,
    name: UserName,
    tags: Annotated[
        list[str] | None,
        typer.Argument(metavar="TAG...", help=_TAGS_HELP, autocompletion=lambda: list(_TAGS)),
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Leave none.")] = False,
) -> None:
    """Show a user's tags, or replace them. They say what is allowed over HTTP."""
    if clear and tags:
        raise typer.BadParameter("give tags or --clear, not both")
    found, given = session.look_up("user", name), _checked_tags(tags)
    if given or clear:
        # RabbitMQ would drop a password that is not sent back.
        password = {field: found[field] for field in ("password_hash", "hashing_algorithm")}
        session.api.put("users", name, body={"tags": given} | password)
    now = given if given or clear else found["tags"]
    session.done(f"Tags of user {name!r}: {output.as_text(now) or 'none'}", tags=now)


def _checked_tags(given: list[str] | None) -> list[str]:
    tags = tags_of(given)
    for tag in tags:
        if tag not in _TAGS:
            output.note(f"The tag {tag!r} grants nothing. {_TAGS_HELP}")
    return tags


@users.command(epilog="Example: leveret user grant ada --read '^mail\\.' --write '^mail\\.'")
@with_session()
def grant(
    session: Session,
    name: UserName,
    configure: Annotated[str | None, _pattern("What the user may declare and delete.")] = None,
    write: Annotated[str | None, _pattern("What the user may publish to.")] = None,
    read: Annotated[str | None, _pattern("What the user may consume from.")] = None,
    topic: Topic = None,
) -> None:
    """Set what a user may do in a vhost: everything, or only what the patterns match.

    This replaces the user's permission there. If you give any pattern, the others match nothing.
    """
    given = {"configure": configure, "write": write, "read": read}
    if topic and given.pop("configure") is not None:
        raise typer.BadParameter("a topic permission has only --write and --read")
    is_full = all(pattern is None for pattern in given.values())
    patterns = {action: _EVERYTHING if is_full else each or "" for action, each in given.items()}
    session.look_up("user", name)
    session.look_up("vhost", session.vhost)
    kind, body = ("topic-permissions", {"exchange": topic}) if topic else ("permissions", {})
    session.api.put(kind, session.vhost, name, body=body | patterns)
    rights = ", ".join(f"{key} {each or 'nothing'}" for key, each in patterns.items())
    session.done(f"In {_scope(session, topic)}, user {name!r} may {rights}", **patterns)


@users.command()
@with_session(asks=True)
def revoke(session: Session, name: UserName, topic: Topic = None) -> None:
    """Shut a user out of a vhost, or lift the topic permission that restricts them."""
    session.look_up("user", name)
    path = ["topic-permissions" if topic else "permissions", session.vhost, name]
    session.api.get(*path)
    what = f"the permission of user {name!r} in {_scope(session, topic)}"
    session.confirm(f"remove {what}" + (", which allows every routing key" if topic else ""))
    session.api.delete(*path, *([topic] if topic else []))
    session.done(f"Removed {what}")


def _scope(session: Session, topic: str | None) -> str:
    return (
        f"the topics of {session.name_of('exchange', topic)}"
        if topic
        else f"vhost {session.vhost!r}"
    )


@users.command(epilog="Example: leveret user limit ada max-connections=10 max-channels=none")
@with_session(vhost=None)
def limit(session: Session, name: UserName, limits: Pairs = None) -> None:
    """Show or set a user's max-connections, max-channels and max-queues."""
    change_limits(session, "user", name, limits)


@users.command()
@with_session(vhost=None, asks=True)
def delete(session: Session, name: UserName) -> None:
    """Delete a user, and close their connections."""
    session.look_up("user", name)
    connections = counted(len(session.api.get("connections", "username", name)), "connection")
    session.confirm(f"delete user {name!r} with their permissions, and close {connections}")
    session.api.delete("users", name)
    session.done(f"Deleted user {name!r}")
