"""Gathers RabbitMQ's settings from everywhere, under the keys that rabbitmq.conf uses."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from leveret.rabbitmq.erlang import Term, read_terms
from leveret.rabbitmq.errors import BAD_SETTINGS, CommandError
from leveret.rabbitmq.installation import PREFIX, Installation, read_text

STRUCTURE = "(an Erlang structure)"  # the value of an option that has no plain one

_SETTING = re.compile(r"((?:[A-Za-z0-9_.-]|\\\.)+)[ \t]*=[ \t]*(?:'([^']*)'[ \t]*|([^#]*))(?:#.*)?")
_INCLUDE = re.compile(r"include[ \t]+([^\s#=]+)[ \t]*(?:#.*)?")
_VARIABLES = {
    "DEFAULT_USER": "default_user",
    "DEFAULT_PASS": "default_pass",
    "DEFAULT_VHOST": "default_vhost",
    "NODE_PORT": "node.port",
    "NODE_IP_ADDRESS": "node.ip",
}
_ERLANG_ARGUMENTS = ("SERVER_ERL_ARGS", "SERVER_ADDITIONAL_ERL_ARGS", "SERVER_START_ARGS")


class Option(NamedTuple):
    key: str
    value: str
    spelling: str
    source: str

    def __str__(self) -> str:
        """Without the value, which may be a secret."""
        return f"{self.spelling} {self.source}"


def gather(installation: Installation) -> dict[str, Option]:
    """A later source wins."""
    options = [*_from_files(installation), *_from_variables(installation.variables)]
    return {option.key: option for option in options}


def _from_files(installation: Installation) -> Iterator[Option]:
    main, more = installation.config_file, installation.config_files
    # Without a suffix, RabbitMQ prefers the older format.
    candidates = (Path(f"{main}.config"), Path(f"{main}.conf"), main)
    present = [path for path in candidates if path.exists()]
    paths = present[:1]
    for path in present[1:]:
        yield Option(str(path), "", str(path), f"is hidden by {paths[0]}, so it")
    if not paths and installation.names_config_file:
        name = PREFIX + "CONFIG_FILE"
        yield Option(name, "", name, f"in the environment (there is no file {main})")
    paths += sorted(more.glob("*.conf") if more.is_dir() else more.parent.glob(more.name))
    paths += filter(Path.exists, [installation.advanced_config])
    seen: set[Path] = set()
    for path in paths:
        if path.suffix == ".config":
            yield from _from_erlang_file(path)
        else:
            yield from _from_conf_file(path, installation.environment, seen)


def _from_conf_file(path: Path, variables: Mapping[str, str], seen: set[Path]) -> Iterator[Option]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), start=1):
        source = f"on line {number} of {path}"
        if found := _SETTING.fullmatch(line):
            value = found[3].strip() if found[2] is None else found[2]
            yield _interpolated(Option(found[1], value, found[1], source), variables)
        elif found := _INCLUDE.fullmatch(line):
            pattern = path.parent / found[1]
            included = sorted(pattern.parent.glob(pattern.name)) if "*" in found[1] else [pattern]
            for each in included:
                yield from _from_conf_file(each, variables, seen)
        elif line and not line.startswith("#"):
            raise CommandError(f"expected key = value {source}", BAD_SETTINGS)


def _interpolated(option: Option, variables: Mapping[str, str]) -> Option:
    def value_of(reference: re.Match[str]) -> str:
        if reference[1] not in variables:
            raise CommandError(f"{option} needs the variable {reference[1]}", BAD_SETTINGS)
        return variables[reference[1]]

    return option._replace(value=re.sub(r"\$\((\w+)\)", value_of, option.value))


def _from_variables(variables: Mapping[str, str]) -> Iterator[Option]:
    rest = dict(variables)
    for name in (PREFIX + each for each in _ERLANG_ARGUMENTS):
        yield from _from_erlang_arguments(rest.pop(name, ""), f"in {name}")
    for name, value in rest.items():
        key = _VARIABLES.get(name.removeprefix(PREFIX), name)
        yield Option(key, value, name, "in the environment")


def _from_erlang_arguments(text: str, source: str) -> Iterator[Option]:
    """As in `+S 2:2 -rabbit consumer_timeout 36000000`. Compose's list syntax keeps quotes."""
    text = re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip()).replace('\\"', '"')
    for section in filter(None, re.split(r"(?<!\S)(?=[-+][A-Za-z])", text)):
        flag, *rest = section.split(maxsplit=1)
        if not flag.startswith("-rabbit"):
            yield Option(flag, "", flag, source)
            continue
        terms = erlang_terms("".join(rest), source)
        if len(terms) % 2:
            raise CommandError(f"{flag} {source} needs pairs of a key and a value", BAD_SETTINGS)
        for pair in zip(terms[::2], terms[1::2], strict=True):
            yield from _from_erlang_pair(flag[1:], pair, source)


def _from_erlang_file(path: Path) -> Iterator[Option]:
    source = f"in {path}"
    for term in erlang_terms(read_text(path), source):
        for section in term if isinstance(term, list) else [""]:
            match section:
                case (str(application), list(pairs)):
                    for pair in pairs:
                        yield from _from_erlang_pair(application, pair, source)
                case _:
                    message = f"expected [{{application, [{{key, value}}]}}] {source}"
                    raise CommandError(message, BAD_SETTINGS)


def _from_erlang_pair(application: str, pair: Term, source: str) -> Iterator[Option]:
    prefix = "" if application == "rabbit" else application.removeprefix("rabbitmq_") + "."
    match pair:
        case ("loopback_users" as key, list(users)):
            yield Option(key, STRUCTURE if users else "none", key, source)
            for user in users:
                name = user if isinstance(user, str) else STRUCTURE
                yield Option(f"{key}.{name}", "true", key, source)
        case ("tcp_listeners" | "ssl_listeners" as key, [str(port)]) if not prefix:
            yield Option(f"listeners.{key[:3]}.default", port, key, source)
        case ("vm_memory_high_watermark" as key, ("absolute", str(size))):
            yield Option(f"{key}.absolute", size, key, source)
        case ("listener" | "ssl_options" as group, list(members)):
            yield from (_plain(f"{prefix}{group}.", member, source) for member in members)
        case _:
            yield _plain(prefix, pair, source)


def _plain(prefix: str, pair: Term, source: str) -> Option:
    match pair:
        case (str(key), value):
            return Option(prefix + key, value if isinstance(value, str) else STRUCTURE, key, source)
    raise CommandError(f"expected {{key, value}} {source}", BAD_SETTINGS)


def erlang_terms(text: str, source: str) -> list[Term]:
    try:
        return read_terms(text)
    except ValueError as error:
        raise CommandError(f"cannot read the settings {source}: {error}", BAD_SETTINGS) from None
