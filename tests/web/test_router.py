import pytest

from leveret.web.errors import HttpError
from leveret.web.router import Router


@pytest.fixture
def router():
    router = Router()
    router.add("/api/users/{name}", "one", "GET", "DELETE")
    router.add("/api/users/new", "new", "GET", "POST")
    return router


def test_a_fixed_part_comes_before_a_name_only_for_its_own_methods(router):
    assert router.find("GET", "/api/users/new") == ("new", {})
    assert router.find("DELETE", "/api/users/new") == ("one", {"name": "new"})


def test_a_wrong_method_is_told_the_right_ones(router):
    with pytest.raises(HttpError) as caught:
        router.find("PUT", "/api/users/new")

    assert (caught.value.status, caught.value.headers) == (405, {"Allow": "DELETE,GET,POST"})


@pytest.mark.parametrize("path", ["*", "/api/users/", "/api/users/a/b"])
def test_a_name_stands_for_exactly_one_part(router, path):
    with pytest.raises(HttpError, match="Not Found"):
        router.find("GET", path)


def test_a_part_is_decoded_after_the_path_is_split(router):
    assert router.find("GET", "/api/users/a%2Fb%C3%A9") == ("one", {"name": "a/bé"})
    with pytest.raises(HttpError, match="not UTF-8"):
        router.find("GET", "/api/users/%FF")
