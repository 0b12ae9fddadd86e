"""The help, shell completion, and what each command loads."""

import re
import subprocess
import sys
from pathlib import Path

import typer

from leveret.cli.commands import PANELS
from leveret.cli.root import build_app
from tests.cli.terminal import Cli

NAMES = [name for panel in PANELS.values() for name in panel]


def commands_under(command, path=()):
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands_under(each, (*path, name))


def test_the_table_of_commands_is_complete_and_right():
    assert set(typer.main.get_command(build_app()).commands) == set(NAMES)
    for name in NAMES:
        assert name in typer.main.get_command(build_app(name)).commands


def test_the_help_shows_the_commands_in_their_groups():
    shown = Cli()("--help").stdout
    assert re.findall(r"^│ (\w+) ", shown, re.MULTILINE) == NAMES
    assert re.findall(r"╭─ (.+?) ─", shown) == ["Options", *PANELS]


def test_every_command_has_help_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    for path, command in commands_under(typer.main.get_command(build_app())):
        assert command.help, path
        assert " ".join(path) in manual


def test_an_unknown_command_gets_a_suggestion():
    assert "'status'" in Cli()("staus", status=2).stderr


def modules_loaded_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "leveret", *map(str, words)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_serve_loads_no_other_command():
    loaded = modules_loaded_by("serve", "--help")
    assert "leveret.server.process" in loaded
    assert not loaded & {"typer", "rich", "leveret.cli.root", "leveret.client.api"}


def test_an_everyday_command_loads_none_of_the_broker(server):
    loaded = modules_loaded_by("list", "--data-dir", server.data_dir)
    assert "leveret.client.api" in loaded
    assert not loaded & {"rich", "httptools", "asyncio", "msgspec", "leveret.server.settings"}


def complete(cli, line):
    words = line.split(" ")
    shell = {"COMP_WORDS": "\n".join(words), "COMP_CWORD": len(words) - 1}
    asking = Cli(**cli.variables, **shell, _LEVERET_COMPLETE="complete_bash")
    offers, errors = asking.start().communicate()
    assert errors == b""
    return offers.decode().split()


def test_the_shell_completes_names_that_are_safe_to_type(leveret, server, vhost, tmp_path):
    for queue in ("jobs", "jobs.dead", "job$(reboot)", "mail"):
        leveret("declare", "queue", queue)
    assert complete(leveret, "leveret purge jo") == ["jobs", "jobs.dead"]
    assert complete(leveret, f"leveret list --vhost {vhost[:-1]}") == [vhost]
    where = f"--url {server.http_url} --vhost {vhost}"
    assert complete(Cli(), f"leveret publish {where} --exchange amq.to") == ["amq.topic"]
    assert complete(Cli(), f"leveret purge --data-dir {tmp_path} jo") == []


def test_the_help_shows_no_python_types_or_ranges():
    for words in (["bench"], ["move"], ["declare", "queue"]):
        assert not re.search(r"<(bool|str|int)>|[<>]=", Cli()(*words, "--help").stdout)


def test_a_number_out_of_range_is_refused_with_its_bounds():
    assert "from 0 to 255" in Cli()("bench", "--priorities", 256, status=2).stderr
    assert "at least 1" in Cli()("browse", "jobs", "--limit", 0, status=2).stderr
