"""The entry point. `leveret serve` imports neither Typer nor any other command."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer

# Each of these modules has a `typer.Typer` named `app`, whose commands and groups become ours.
COMMAND_MODULES: list[str] = [
    "leveret.cli.bench_command",
    "leveret.cli.storage_commands",
    "leveret.cli.migrate_command",
    "leveret.cli.run_command",
]


def build_app() -> "typer.Typer":
    import typer

    from leveret import __version__

    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)

    def show_version(wanted: bool) -> None:
        if wanted:
            typer.echo(f"leveret {__version__}")
            raise typer.Exit

    @app.callback()
    def leveret(
        version: bool = typer.Option(
            False, "--version", callback=show_version, is_eager=True, help="Show the version."
        ),
    ) -> None:
        """An AMQP 0-9-1 broker that RabbitMQ's clients use unchanged."""

    @app.command(
        add_help_option=False,
        context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    )
    def serve(context: typer.Context) -> None:
        """Run the broker."""
        _serve(context.args)

    for module in COMMAND_MODULES:
        app.add_typer(import_module(module).app)
    return app


def _serve(arguments: list[str]) -> None:
    from leveret.cli import serve_command

    serve_command.run(arguments)


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        _serve(sys.argv[2:])
        return
    from leveret.client.errors import ClientError
    from leveret.server.logs import printable

    try:
        build_app()(prog_name="leveret")
    except ClientError as error:
        sys.exit(f"leveret: {printable(str(error))}")
