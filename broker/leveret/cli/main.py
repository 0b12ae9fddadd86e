"""The entry point. `leveret serve` imports neither Typer nor any other command."""

import io
import sys

lazy from leveret.cli import serve_command
lazy from leveret.cli.root import build_app

_INTERRUPTED = 130


def main() -> None:
    command = sys.argv[1] if sys.argv[1:] else None
    if command == "serve":
        return serve_command.run(sys.argv[2:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        build_app(command)(prog_name="leveret")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
