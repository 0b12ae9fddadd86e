from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def leveret() -> None:
    """An AMQP 0-9-1 broker that RabbitMQ's clients use unchanged."""


@app.command()
def serve(
    host: Annotated[str | None, typer.Option()] = None,
    port: int = 5672,
    http_port: int = 15672,
    data_dir: Annotated[Path | None, typer.Option()] = None,
) -> None:
    """Run the broker."""
    from leveret.server import process
    from leveret.server.listeners import ListenError
    from leveret.server.settings import Settings
    from leveret.storage.errors import StorageError

    try:
        process.serve(Settings(host=host, port=port, http_port=http_port, data_dir=data_dir))
    except (ListenError, StorageError) as error:
        typer.echo(f"leveret: {error}", err=True)
        raise typer.Exit(1) from None


def main() -> None:
    app()
