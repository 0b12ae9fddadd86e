"""Turns a test's keyword arguments into settings."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

# The server imports this late. Here that would slow down the first start with definitions.
import leveret.management.definitions.importing  # noqa: F401
from leveret.access.access import GUEST
from leveret.server.setting_sources import Given, load_settings, unknown_setting
from leveret.server.settings import DECLARATIONS, Settings, SettingsError

_SOURCE = "for the embedded broker"
_DEFAULTS = {
    "port": 0,
    "http_port": 0,
    "tls_port": 0,
    "https_port": 0,
    "memory_limit": "100%",  # most of the process's memory is the test's, not the broker's
}
# Named outright, so that the broker's URL works with definitions that bring users of their own.
_GUEST = {"default_user": GUEST, "default_password": GUEST}
_REFUSED = {
    "data_dir": "its data folder is temporary",
    "log_level": "set the level of the logger 'leveret' instead",
    "log_format": "it logs through the application's handlers",
}


def settings_from(options: Mapping[str, object], scratch: Path) -> Settings:
    """LEVERET_* variables are not read, so that a test means the same on every machine."""
    values = {name: value for name, value in options.items() if value is not None}
    for name in values:
        if name in _REFUSED:
            raise SettingsError(f"{name} cannot be set {_SOURCE}: {_REFUSED[name]}")
        if name not in DECLARATIONS:
            raise unknown_setting(name, _SOURCE, DECLARATIONS)
    if isinstance(definitions := values.get("definitions"), dict):
        values["definitions"] = file = scratch / "definitions.json"
        try:
            file.write_text(json.dumps(definitions), encoding="utf-8")
        except (TypeError, ValueError) as error:
            raise SettingsError(f"the definitions {_SOURCE} must be JSON: {error}") from None
    user = _GUEST if values.keys().isdisjoint(_GUEST) else {}
    values = {**_DEFAULTS, **user, **values, "data_dir": scratch / "data"}
    # Paths are made absolute, as a test may change the working folder before a restart.
    given = [Given(n, _plain(value), n, _SOURCE, Path.cwd()) for n, value in values.items()]
    return load_settings({}, {}, fallbacks=given)


def _plain(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
