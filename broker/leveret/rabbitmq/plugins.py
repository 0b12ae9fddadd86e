"""`rabbitmq-plugins`. What Leveret has is always on, and nothing can be added."""

import re

from leveret.management.views.totals import BUILT_IN_PLUGINS
from leveret.rabbitmq.arguments import Parser
from leveret.rabbitmq.errors import CommandError
from leveret.rabbitmq.installation import PREFIX, Installation, read_text
from leveret.rabbitmq.options import Option, erlang_terms

_PARTS = ("rabbitmq_auth_mechanism_ssl", "rabbitmq_management_agent", "rabbitmq_web_dispatch")
_BUILT_IN = sorted({*BUILT_IN_PLUGINS, *_PARTS})
_WITH_A_PORT = ("rabbitmq_management", "rabbitmq_prometheus")


def run(name: str, arguments: list[str], _: Installation) -> None:
    parser = Parser(name)
    parser.add_argument("command", choices=("enable", "set", "is_enabled", "list", "disable"))
    parser.add_argument("plugins", nargs="*", help="for list, a regular expression")
    parser.add_argument("-m", "--minimal", action="store_true", help="list only the names")
    parser.accept("-q", "--quiet", "-s", "--silent", "--offline", "--online", "-e", "-E")
    parser.accept("--enabled", "--implicitly-enabled")
    given = parser.parse_intermixed_args(arguments)
    if given.command == "list":
        _list("".join(given.plugins[:1]), given.minimal)
    elif not given.plugins:
        parser.error("name at least one plugin")
    elif given.command == "disable":
        if stuck := [plugin for plugin in given.plugins if plugin in _BUILT_IN]:
            raise CommandError(f"{', '.join(stuck)}: built into Leveret, and always on")
        print("Plugin configuration unchanged.")
    elif missing := [plugin for plugin in given.plugins if plugin not in _BUILT_IN]:
        raise CommandError(f"Leveret has no {', '.join(missing)}. It has {', '.join(_BUILT_IN)}")
    else:
        print(f"Built in and enabled: {', '.join(given.plugins)}")


def _list(pattern: str, minimal: bool) -> None:
    try:
        found = [plugin for plugin in _BUILT_IN if re.search(pattern, plugin)]
    except re.error as error:
        raise CommandError(f"{pattern} is not a regular expression: {error}") from None
    for plugin in found:
        print(plugin if minimal else f"[E*] {plugin}")


def enabled_plugins(installation: Installation) -> dict[str, Option]:
    """Where the operator's choice of plugins differs from what Leveret has."""
    path = installation.plugins_file
    if installation.plugins:
        names, source = re.findall(r"\w+", installation.plugins), f"in {PREFIX}ENABLED_PLUGINS"
    elif path.exists():
        source = f"in {path}"
        terms = erlang_terms(read_text(path), source)
        items = [item for term in terms for item in (term if isinstance(term, list) else [term])]
        names = [item for item in items if isinstance(item, str)]
    else:
        return {}
    options = [
        Option(f"plugin.{name}", "", f"The plugin {name}", source)
        for name in names
        if name not in _BUILT_IN
    ]
    options += [
        Option(f"without.{name}", "", f"Leaving out {name}", source)
        for name in _WITH_A_PORT
        if name not in names
    ]
    return {option.key: option for option in options}
