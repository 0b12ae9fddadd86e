from contextlib import ExitStack, closing

import pytest

from conformance.support.api import Api
from conformance.support.vhost import Vhost


@pytest.fixture
def api(addresses, target):
    if addresses[1] is None:
        pytest.skip("needs --http-url")
    return Api(addresses[1], target.user, target.password)


@pytest.fixture
def new_vhost(api, target):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Vhost(api, target)))


@pytest.fixture
def vhost(new_vhost):
    return new_vhost()
