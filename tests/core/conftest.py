import logging

import pytest

from tests.support.rig import CRAMPED, ROOMY, Rig


@pytest.fixture(autouse=True)
def no_internal_errors(caplog):
    yield
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []


@pytest.fixture(params=[ROOMY, CRAMPED], ids=["in memory", "paged out"])
def any_cache(request):
    return request.param


@pytest.fixture
def rig(request):
    """A test that uses `any_cache` runs twice, the second time with its backlogs on disk."""
    rig = Rig(
        request.getfixturevalue("any_cache") if "any_cache" in request.fixturenames else ROOMY
    )
    yield rig
    if rig.vhost is not None:
        rig.check_totals()


@pytest.fixture
def peer(rig):
    return rig.connect()
