"""What lists do beyond the cases that RabbitMQ shares, which are in the conformance suite."""


def test_a_list_can_be_sorted_by_several_columns(api, vhost):
    for name, length in (("a", 2), ("b", 1), ("c", 2)):
        vhost.queue(name, {"x-max-length": length})

    rows = api.get(f"queues/{vhost}", sort="arguments.x-max-length,name", sort_reverse="true")

    assert [row["name"] for row in rows] == ["c", "a", "b"]


def test_a_dotted_column_leaves_out_its_neighbours(api, vhost):
    vhost.queue("jobs", {"x-max-length": 2, "x-message-ttl": 5})

    rows = api.get(f"queues/{vhost}", columns="arguments.x-max-length")

    assert rows == [{"arguments": {"x-max-length": 2}}]
