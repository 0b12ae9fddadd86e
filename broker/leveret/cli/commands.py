"""Every command, in the order of the help, with the module whose Typer `app` has it."""

PANELS = {
    "Run a broker": {
        "serve": "serve_help",
        "run": "run_command",
        "bench": "bench_command",
        "cluster": "cluster_commands",
    },
    "Look": {
        "status": "status_command",
        "list": "list_command",
        "show": "show_commands",
        "explain": "publish_commands",
        "tail": "reading_commands",
    },
    "Queues and exchanges": {
        "declare": "topology_commands",
        "bind": "topology_commands",
        "unbind": "topology_commands",
        "alter": "topology_commands",
        "delete": "delete_commands",
        "policy": "policy_commands",
    },
    "Messages": {
        "publish": "publish_commands",
        "get": "reading_commands",
        "browse": "reading_commands",
        "search": "reading_commands",
        "move": "moving_commands",
        "redrive": "moving_commands",
        "purge": "delete_commands",
    },
    "Access": {
        "user": "user_commands",
        "vhost": "vhost_commands",
        "close": "close_command",
    },
    "Copy and repair": {
        "export": "definitions_commands",
        "import": "definitions_commands",
        "migrate": "migrate_command",
        "backup": "storage_commands",
        "restore": "storage_commands",
        "check": "storage_commands",
        "repair": "storage_commands",
    },
}


def modules_for(command: str | None) -> list[str]:
    """Only its own, so that it starts quickly. All, for the help or for an unknown word."""
    modules = {name: module for panel in PANELS.values() for name, module in panel.items()}
    chosen = [modules[command]] if command in modules else dict.fromkeys(modules.values())
    return [f"leveret.cli.{module}" for module in chosen]
