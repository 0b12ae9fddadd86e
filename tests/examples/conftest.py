import os

import pytest

from tests.examples.programs import Programs


@pytest.fixture(autouse=True)
def no_celery_settings_from_the_shell(monkeypatch):
    """CELERY_BROKER_URL and its like would override the address of the test's broker."""
    for name in list(os.environ):
        if name.startswith("CELERY_"):
            monkeypatch.delenv(name)


@pytest.fixture
def programs(broker):
    programs = Programs(broker.url)
    yield programs
    programs.kill()
