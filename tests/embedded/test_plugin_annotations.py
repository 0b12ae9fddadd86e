import inspect

from leveret import pytest_plugin


def test_the_fixtures_signatures_can_be_read_without_the_server():
    """pytest 8.3 reads them so, and an error there would stop every run."""
    fixtures = (pytest_plugin.amqp_broker, pytest_plugin.amqp_session_broker)

    parameters = [list(inspect.signature(each).parameters) for each in fixtures]

    assert parameters == [["request"], ["pytestconfig"]]
