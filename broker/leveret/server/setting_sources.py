"""Reads settings from flags, LEVERET_* variables and a TOML file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
lazy import tomllib
lazy from difflib import get_close_matches

from leveret.server.setting_types import Secret
from leveret.server.settings import DECLARATIONS, Settings, SettingsError

_PREFIX = "LEVERET_"
_CONFIG_VARIABLE = "LEVERET_CONFIG"
_LARGEST_FILE = 1 << 20
_NOT_SETTINGS = re.compile(
    r"CONFIG|URL|USER|PASSWORD|CA_FILE|VHOST|COMPILE|START_EMPTY"
    # What Kubernetes and Docker's links inject for a service named leveret, or leveret-something.
    r"|(\w+_)?(SERVICE_\w+|PORT_\d+_\w+|NAME|ENV_\w+)"
)
_LINK_ADDRESS = re.compile(r"(tcp|udp|sctp)://")


class Given(NamedTuple):
    """A value as the operator wrote it. `spelling` and `source` let an error point at it."""

    name: str
    value: object
    spelling: str
    source: str
    folder: Path = Path()  # where a relative path starts


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_of(name: str) -> str:
    return _PREFIX + name.upper()


def load_settings(
    flags: Mapping[str, object],
    environment: Mapping[str, str],
    config: Path | None = None,
    fallbacks: Iterable[Given] = (),
) -> Settings:
    """Flags win over variables, those over the file, and that over `fallbacks`."""
    if config is None and environment.get(_CONFIG_VARIABLE):
        config = Path(environment[_CONFIG_VARIABLE])
    given = [
        *fallbacks,
        *(_from_file(config) if config else ()),
        *_from_environment(environment),
        *(
            Given(name, value, flag_of(name), "on the command line")
            for name, value in flags.items()
        ),
    ]
    values: dict[str, Any] = {each.name: _parse(each) for each in given}
    return Settings(**values)


def unknown_setting(spelling: str, source: str, known: Iterable[str]) -> SettingsError:
    by_essence = {_essence(name): name for name in known}
    nearest = get_close_matches(_essence(spelling), by_essence, n=1, cutoff=0.5)
    advice = f"Did you mean {by_essence[nearest[0]]}?" if nearest else "See leveret serve --help"
    return SettingsError(f"unknown setting {spelling} {source}. {advice}")


def _essence(spelling: str) -> str:
    return spelling.removeprefix(_PREFIX).lstrip("-").lower().replace("-", "_")


def _parse(given: Given) -> object:
    kind = DECLARATIONS[given.name].kind
    try:
        value = kind.parse(given.value)
    except ValueError as error:
        found = "" if isinstance(kind, Secret) else f"; it is {given.value!r:.80}"
        raise SettingsError(f"{given.spelling} {given.source} {error}{found}") from None
    return given.folder / value if isinstance(value, Path) else value


def _from_environment(environment: Mapping[str, str]) -> Iterator[Given]:
    names = {variable_of(name): name for name in DECLARATIONS}
    for variable, value in environment.items():
        # Compose passes a variable that has no value as an empty one.
        if not variable.startswith(_PREFIX) or not value:
            continue
        if variable.endswith("_PORT") and _LINK_ADDRESS.match(value):
            continue
        if variable in names:
            yield Given(names[variable], value, variable, "in the environment")
        elif not _NOT_SETTINGS.fullmatch(variable.removeprefix(_PREFIX)):
            raise unknown_setting(variable, "in the environment", [*names, _CONFIG_VARIABLE])


def _from_file(path: Path) -> Iterator[Given]:
    source, seen = f"in {path}", set()
    for key, value in _read_toml(path).items():
        name = key.replace("-", "_")
        if isinstance(value, dict):
            raise SettingsError(f"{path} has a section [{key}], but settings go at its top level")
        if name not in DECLARATIONS:
            raise unknown_setting(key, source, DECLARATIONS)
        if name in seen:
            raise SettingsError(f"{name} is set twice {source}")
        seen.add(name)
        yield Given(name, value, key, source, path.parent)


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_settings_file(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}{_hint(text, error)}") from None


def _hint(text: str, error: Exception) -> str:
    at_line = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(at_line[1]) - 1 if at_line else -1]
    if "\\" in line:
        return ". Put text with backslashes in 'single quotes'"
    if re.search("[\u2018\u2019\u201c\u201d\u00a0]", line):
        return ". Replace its curly quotes or no-break spaces with plain ones"
    if re.fullmatch(r"[\w\s-]+=[^\"']+", line):
        return '. Text, and a number with a unit, go in "quotes"'
    return ""


def read_settings_file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    if len(text) > _LARGEST_FILE:
        raise SettingsError(f"{path} is too large to be a settings file")
    return text
