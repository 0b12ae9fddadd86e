"""`leveret export` and `import`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated
lazy import tempfile

import typer

from leveret.cli import output
from leveret.cli.output import Row
from leveret.cli.session import Session, with_session
from leveret.client.errors import ClientError

app = typer.Typer()

_STANDARD = Path("-")
_LARGEST_FILE = 1 << 28  # the broker has its own limit; this one is for an endless input
# What an import overwrites: a section's name for one, the fields that tell it, and its content.
_REPLACEABLE = {
    "users": ("user", ("name",), ("password", "password_hash", "tags")),
    "permissions": ("permission", ("user", "vhost"), ("configure", "write", "read")),
    "topic_permissions": ("topic permission", ("user", "vhost", "exchange"), ("write", "read")),
    "policies": ("policy", ("name", "vhost"), ("pattern", "definition", "priority", "apply-to")),
    "parameters": ("parameter", ("component", "name", "vhost"), ("value",)),
}


@app.command()
@with_session(vhost="Only this one, without users. By default, everything.", asks=True)
def export(
    session: Session,
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="By default, standard output.", show_default=False),
    ] = _STANDARD,
) -> None:
    """Save the definitions (users, queues, policies, but no messages) as RabbitMQ's JSON."""
    document = session.api.get(*_path(session))
    text = json.dumps(document, indent=2)
    if file == _STANDARD:
        return output.write([text])
    if file.is_file():
        session.confirm(f"overwrite {file}")
    _save(file, text + "\n")
    counts = _counts(document)
    session.done(f"Exported {_scope(session)} to {file}: {_in_words(counts)}", **counts)


def _save(file: Path, text: str) -> None:
    """Only its owner may read it, for the password hashes. A failure keeps the old file."""
    if file.exists() and not file.is_file():
        file.write_text(text)
        return
    file = file.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            draft = Path(scratch, file.name)
            draft.touch(0o600)
            draft.write_text(text)
            os.replace(draft, file)
    except OSError as error:
        raise ClientError(f"cannot write {file}: {error.strerror}") from None


@app.command("import")
@with_session(vhost="Put everything into this one.", asks=True)
def import_file(
    session: Session,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Or - for standard input.")],
) -> None:
    """Add the definitions in a file that Leveret or RabbitMQ exported.

    Nothing is deleted. It asks before it replaces a user, a permission or a policy.
    """
    with sys.stdin.buffer if file == _STANDARD else file.open("rb") as source:
        content = source.read(_LARGEST_FILE)
    document = _parse(content, "the input" if file == _STANDARD else str(file))
    if session.asks and (replaced := _replaced(document, session.api.get(*_path(session)))):
        more = f" and {len(replaced) - 5:,} more" if replaced[5:] else ""
        session.confirm(f"replace {', '.join(replaced[:5])}{more}")
    warnings = (session.api.post(*_path(session), body=content) or {}).get("warnings", [])
    for warning in [] if session.as_json else warnings:
        output.note(f"Warning: {warning}")
    session.done(
        f"Imported into {_scope(session)}: {_in_words(_counts(document))}", warnings=warnings
    )


def _path(session: Session) -> list[str]:
    return ["definitions", session.given_vhost] if session.given_vhost else ["definitions"]


def _scope(session: Session) -> str:
    return f"vhost {session.given_vhost!r}" if session.given_vhost else "the broker"


def _parse(content: bytes, name: str) -> Row:
    try:
        document = json.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ClientError(f"{name} is not UTF-8 text. Save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ClientError(f"{name} is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise ClientError(f"{name} is not a file of definitions, which is a JSON object")
    return document


def _replaced(document: Row, present: Row) -> list[str]:
    replaced = []
    for section, (noun, key_fields, fields) in _REPLACEABLE.items():
        rows, old_rows = document.get(section), present.get(section)
        if not isinstance(rows, list) or not old_rows:
            continue
        key = [
            field for field in key_fields if field in old_rows[0]
        ]  # an export of one vhost omits it
        existing = {_label(row, key): row for row in old_rows}
        for row in rows:
            old = existing.get(_label(row, key)) if isinstance(row, dict) else None
            if old and any(row[field] != old.get(field) for field in fields if field in row):
                replaced.append(f"{noun} {_label(row, key)}")
    return replaced


def _label(row: Row, key: list[str]) -> str:
    return " in ".join(repr(row.get(field)) for field in key)


def _counts(document: Row) -> dict[str, int]:
    return {name: len(rows) for name, rows in document.items() if isinstance(rows, list)}


def _in_words(counts: dict[str, int]) -> str:
    def words(section: str, count: int) -> str:
        noun = section.replace("ies", "ys")[:-1] if count == 1 else section
        return f"{count:,} {noun.replace('_', ' ')}"

    return ", ".join(words(*each) for each in counts.items() if each[1]) or "nothing"
