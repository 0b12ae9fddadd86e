"""Setting and lifting the limits of a user or a vhost."""

import typer

from leveret.cli import output
from leveret.cli.parameters import texts_of
from leveret.cli.session import Session


def change_limits(session: Session, kind: str, name: str, pairs: list[str] | None) -> None:
    limits = {limit: _number(limit, text) for limit, text in texts_of(pairs).items()}
    session.look_up(kind, name)
    path = (f"{kind}-limits", name)
    for limit, value in limits.items():
        if value is None:
            session.api.delete(*path, limit)
        else:
            session.api.put(*path, limit, body={"value": value})
    now: output.Row = next((row["value"] for row in session.api.get(*path)), {})
    session.done(f"Limits of {kind} {name!r}: {output.as_text(now) or 'none'}", limits=now)


def _number(limit: str, text: str) -> int | None:
    if text.strip() in ("none", "-1"):
        return None
    if not text.strip().isdecimal():
        raise typer.BadParameter(f"{limit} must be a whole number or none, not {text!r}")
    return int(text)
