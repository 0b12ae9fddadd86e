"""Fixtures for pytest. Every run loads this module, so it imports the server only on demand."""

# pytest 8.3 evaluates a fixture's annotations, which name a class that is not yet imported.
from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:  # a lazy import would not last: pytest looks at every name in a plugin
    from leveret.testing import EmbeddedBroker

_SESSION_BROKER = pytest.StashKey["EmbeddedBroker"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "amqp_url_variables",
        "Environment variables that get amqp_session_broker's URL before anything is imported.",
        type="args",
    )
    parser.addini("amqp_definitions", "A JSON file of definitions for every broker of a fixture.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "amqp_broker(**settings): keywords of EmbeddedBroker for the amqp_broker fixture"
    )


# Before conftest.py, and before plugins that load an application's settings, as pytest-django does.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if variables := early_config.getini("amqp_url_variables"):
        from leveret.testing import SettingsError

        try:
            url = _session_broker(early_config).url
        except SettingsError as error:
            raise pytest.UsageError(str(error)) from None
        patch = pytest.MonkeyPatch()
        early_config.add_cleanup(patch.undo)
        for name in variables:
            patch.setenv(name, url)


@pytest.fixture
def amqp_broker(request: pytest.FixtureRequest) -> Iterator[EmbeddedBroker]:
    """A fresh AMQP broker for this test."""
    settings: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("amqp_broker"))):  # the nearest wins
        if marker.args:
            raise TypeError("the marker amqp_broker takes only keywords, as in heartbeat=5")
        settings |= marker.kwargs
    with _new_broker(request.config, settings) as broker:
        yield broker


@pytest.fixture(scope="session")
def amqp_session_broker(pytestconfig: pytest.Config) -> EmbeddedBroker:
    """One AMQP broker for the whole run, or for each xdist worker. `reset()` empties it."""
    return _session_broker(pytestconfig)


def _session_broker(config: pytest.Config) -> EmbeddedBroker:
    if _SESSION_BROKER not in config.stash:
        config.stash[_SESSION_BROKER] = broker = _new_broker(config, {}).start()
        config.add_cleanup(broker.stop)
    return config.stash[_SESSION_BROKER]


def _new_broker(config: pytest.Config, settings: dict[str, Any]) -> EmbeddedBroker:
    from leveret.testing import EmbeddedBroker

    if definitions := config.getini("amqp_definitions"):
        folder = config.inipath.parent if config.inipath else config.rootpath
        settings = {"definitions": folder / os.path.expanduser(definitions), **settings}
    return EmbeddedBroker(**settings)
