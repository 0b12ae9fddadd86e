import pytest

from tests.container.engine import Container, attempt, engine, unique_name


@pytest.fixture
def network():
    name = unique_name()
    engine("network", "create", name)
    yield name
    attempt("network", "rm", name)


@pytest.fixture
def volume():
    name = unique_name()
    yield name
    attempt("volume", "rm", name)


@pytest.fixture
def new_container(network, volume):
    """It asks for the other two so that they outlast the containers."""
    made = []

    def new(**where):
        made.append(Container(**where))
        return made[-1]

    yield new
    logs = [container.log() for container in made]
    for container in made:
        container.remove()
    assert not any("Traceback" in log for log in logs), logs
