"""The commands that change something."""

import sys
from getpass import getpass
from pathlib import Path

from leveret.rabbitmq import definitions
from leveret.rabbitmq.arguments import from_json
from leveret.rabbitmq.ctl.session import BAD_DATA, FAILED, USAGE, Session
from leveret.rabbitmq.errors import CommandError
lazy from leveret.access.passwords import PasswordHash


def _password(given: str | None) -> str:
    if given is None:
        given = getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
        if not given:
            raise CommandError("give the password as an argument or on standard input", USAGE)
    return given


def _update_user(session: Session, user: str, **changes: object) -> None:
    session.api.get("users", user)  # else it would be created
    session.api.put("users", user, body=changes)


def add_user(session: Session, user: str, password: str | None = None) -> None:
    session.say(f'Adding user "{user}" ...')
    if session.api.find("users", user):
        raise CommandError(f'User "{user}" already exists', FAILED)
    field = "password_hash" if session.options.pre_hashed_password else "password"
    session.api.put("users", user, body={field: _password(password)})


def change_password(session: Session, user: str, password: str | None = None) -> None:
    session.say(f'Changing password for user "{user}" ...')
    _update_user(session, user, password=_password(password))


def clear_password(session: Session, user: str) -> None:
    session.say(f'Clearing password for user "{user}" ...')
    _update_user(session, user, password_hash="")


def set_user_tags(session: Session, user: str, *tags: str) -> None:
    session.say(f'Setting tags for user "{user}" to [{", ".join(tags)}] ...')
    _update_user(session, user, tags=tags)


def authenticate_user(session: Session, user: str, password: str | None = None) -> None:
    session.say(f'Authenticating user "{user}" ...')
    found = session.api.find("users", user)
    stored = found and PasswordHash(found["hashing_algorithm"], found["password_hash"])
    if not (stored and stored.matches(_password(password).encode(errors="surrogateescape"))):
        raise CommandError(f'failed to authenticate user "{user}"', BAD_DATA)
    session.result(["Success"], {"result": "ok"})


def delete_user(session: Session, user: str) -> None:
    session.say(f'Deleting user "{user}" ...')
    session.api.post("users", "bulk-delete", body={"users": [user]})  # it need not exist


def add_vhost(session: Session, vhost: str) -> None:
    session.say(f'Adding vhost "{vhost}" ...')
    fields = ("description", "tags", "default_queue_type")
    session.api.put("vhosts", vhost, body={name: vars(session.options)[name] for name in fields})


def delete_vhost(session: Session, vhost: str) -> None:
    session.say(f'Deleting vhost "{vhost}" ...')
    session.api.delete("vhosts", vhost)


def set_permissions(session: Session, user: str, configure: str, write: str, read: str) -> None:
    session.say(f'Setting permissions for user "{user}" in vhost "{session.vhost}" ...')
    patterns = {"configure": configure, "write": write, "read": read}
    session.api.put("permissions", session.vhost, user, body=patterns)


def clear_permissions(session: Session, user: str) -> None:
    session.say(f'Clearing permissions for user "{user}" in vhost "{session.vhost}" ...')
    session.api.delete("permissions", session.vhost, user)


def set_topic_permissions(
    session: Session, user: str, exchange: str, write: str, read: str
) -> None:
    session.say(f'Setting topic permissions on "{exchange}" for user "{user}" ...')
    patterns = {"exchange": exchange, "write": write, "read": read}
    session.api.put("topic-permissions", session.vhost, user, body=patterns)


def _put_policy(session: Session, kind: str, name: str, pattern: str, definition: str) -> None:
    priority = session.options.priority
    session.say(
        f'Setting policy "{name}" for pattern "{pattern}" to "{definition}" '
        f'with priority "{priority}" for vhost "{session.vhost}" ...'
    )
    policy = {
        "pattern": pattern,
        "definition": from_json(definition, "the definition"),
        "priority": priority,
        "apply-to": session.options.apply_to,
    }
    session.api.put(kind, session.vhost, name, body=policy)


def set_policy(session: Session, name: str, pattern: str, definition: str) -> None:
    _put_policy(session, "policies", name, pattern, definition)


def set_operator_policy(session: Session, name: str, pattern: str, definition: str) -> None:
    _put_policy(session, "operator-policies", name, pattern, definition)


def clear_policy(session: Session, name: str) -> None:
    session.say(f'Clearing policy "{name}" on vhost "{session.vhost}" ...')
    session.api.delete("policies", session.vhost, name)


def clear_operator_policy(session: Session, name: str) -> None:
    session.say(f'Clearing operator policy "{name}" on vhost "{session.vhost}" ...')
    session.api.delete("operator-policies", session.vhost, name)


def purge_queue(session: Session, queue: str) -> None:
    session.say(f"Purging queue '{queue}' in vhost '{session.vhost}' ...")
    session.api.delete("queues", session.vhost, queue, "contents")


def delete_queue(session: Session, queue: str) -> None:
    session.say(f"Deleting queue '{queue}' on vhost '{session.vhost}' ...")
    conditions = {"if-empty": session.options.if_empty, "if-unused": session.options.if_unused}
    session.api.delete("queues", session.vhost, queue, query=conditions)
    session.say("Queue was successfully deleted")


def import_definitions(session: Session, file: str = "-") -> None:
    session.say(f'Importing definitions in JSON from "{file}" ...')
    for each in sorted(Path(file).glob("*.json")) or [Path(file)]:
        definitions.import_from(str(each), session.api)


def export_definitions(session: Session, file: str) -> None:
    if file != "-":
        session.say(f'Exporting definitions in JSON to a file at "{file}" ...')
    definitions.export_to(file, session.api)
