"""Where RabbitMQ would look for its settings and its data."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from leveret.rabbitmq.errors import BAD_SETTINGS, CommandError
lazy from leveret.server.setting_sources import read_settings_file
lazy from leveret.server.settings import SettingsError

PREFIX = "RABBITMQ_"


class Installation:
    """`variables` are those of the environment and of rabbitmq-env.conf that are not used yet."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.variables = {
            name: value for name, value in environment.items() if name.startswith(PREFIX) and value
        }
        root = Path(environment.get("SYS_PREFIX") or "/")
        etc = root / "etc/rabbitmq"
        if (script := self._path("CONF_ENV_FILE", etc / "rabbitmq-env.conf")).exists():
            self.variables = dict(_assignments(script)) | self.variables
        self.names_config_file = PREFIX + "CONFIG_FILE" in self.variables
        self.config_file = self._path("CONFIG_FILE", etc / "rabbitmq")
        self.config_files = self._path("CONFIG_FILES", etc / "conf.d")
        self.advanced_config = self._path("ADVANCED_CONFIG_FILE", etc / "advanced.config")
        self.plugins_file = self._path("ENABLED_PLUGINS_FILE", etc / "enabled_plugins")
        self.plugins = self.variables.pop(PREFIX + "ENABLED_PLUGINS", "")
        self.home = root / "var/lib/rabbitmq"
        self.mnesia = self._path("MNESIA_DIR", self._path("MNESIA_BASE", self.home / "mnesia"))

    def _path(self, variable: str, default: Path) -> Path:
        return Path(self.variables.pop(PREFIX + variable, default))


def read_text(path: Path) -> str:
    try:
        return read_settings_file(path)
    except SettingsError as error:
        raise CommandError(str(error), BAD_SETTINGS) from None


def _assignments(script: Path) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(read_text(script).split("\n"), start=1):
        if re.match(r"\s*(#|$)", line):
            continue
        if found := re.fullmatch(
            r"""\s*(?:export )?(\w+)=('[^']*'|"(?:[^"$`\\]|\\")*"|[^\s'"$`\\]*)(\s+#.*|\s*)""", line
        ):
            if value := "".join(shlex.split(found[2])):
                yield PREFIX + found[1].removeprefix(PREFIX), value
        else:
            raise CommandError(
                f"line {number} of {script} is not a plain NAME=value, and Leveret runs no shell. "
                "Set the variable on the container instead",
                BAD_SETTINGS,
            )
