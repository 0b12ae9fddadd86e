"""Lists `leveret serve` among the commands. Usually main.py runs it without Typer."""

import typer

lazy from leveret.cli import serve_command

app = typer.Typer()


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def serve(context: typer.Context) -> None:
    """Run the broker."""
    serve_command.run(context.args)
