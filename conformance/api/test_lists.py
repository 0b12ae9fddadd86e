import pytest

from conformance.support.rules import differs, endpoint

pytestmark = endpoint("paging, sorting, filtering and columns")


@pytest.fixture
def queues(vhost):
    for name, length in (("beta", 3), ("alpha", 2), ("gamma", 1), ("alpine", 4)):
        vhost.queue(name, {"x-max-length": length})
    return f"queues/{vhost}"


def names(rows):
    return [row["name"] for row in rows]


def test_a_list_is_in_order_of_name_with_or_without_a_slash(api, queues):
    assert names(api.get(queues)) == ["alpha", "alpine", "beta", "gamma"]
    assert names(api.get(queues + "/")) == names(api.get(queues))


def test_sorting_follows_a_dotted_path(api, queues):
    rows = api.get(queues, sort="arguments.x-max-length", sort_reverse="true")

    assert names(rows) == ["alpine", "beta", "alpha", "gamma"]


def test_columns_choose_the_fields_of_a_list_or_an_object(api, queues):
    expected = {"name": "alpha", "durable": True}

    assert api.get(queues, columns="name,durable,nothing")[0] == expected
    assert api.get(queues + "/alpha", columns="name,durable") == expected


def test_a_column_may_be_a_dotted_path(api):
    totals = api.get("overview", columns="object_totals.queues")

    assert list(totals) == ["object_totals"]
    assert "queues" in totals["object_totals"]


def test_a_page_comes_with_its_counts(api, queues):
    page = api.get(queues, page=2, page_size=3, columns="name")

    assert page == {
        "items": [{"name": "gamma"}],
        "item_count": 1,
        "page": 2,
        "page_size": 3,
        "page_count": 2,
        "total_count": 4,
        "filtered_count": 4,
    }


def test_a_filter_finds_part_of_a_name_in_either_case(api, queues):
    page = api.get(queues, page=1, name="LP")

    assert names(page["items"]) == ["alpha", "alpine"]
    assert (page["filtered_count"], page["total_count"]) == (2, 4)


def test_a_filter_may_be_a_regular_expression_as_keda_sends_it(api, queues):
    page = api.get(queues, page=1, use_regex="true", pagination="false", name="^(b|g).*a$")

    assert names(page["items"]) == ["beta", "gamma"]


@pytest.mark.parametrize("query", ["page=9", "page=0", "page=x", "page=1&page_size=501"])
def test_an_impossible_page_is_refused(api, queues, query):
    assert api.status("GET", f"{queues}?{query}") == 400


@differs("RabbitMQ filters only when it is asked for a page")
def test_a_filter_needs_no_page(api, queues):
    assert names(api.get(queues, name="bet")) == ["beta"]
