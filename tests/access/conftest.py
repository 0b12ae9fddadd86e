from tests.support.api import api, shared_broker, vhost  # noqa: F401 - fixtures
