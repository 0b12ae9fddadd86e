from pika.spec import Basic

from conformance.support import frames
from conformance.support.rules import extension

pytestmark = extension("validated user-id")


def test_a_publisher_may_give_its_own_name(client, target):
    queue = client.queue()

    client.publish(queue, user_id=target.user)

    assert client.get(queue).properties.user_id == target.user


def test_a_publisher_may_not_give_another_name(wire, target):
    queue = wire.queue()

    wire.publish(queue, b"", frames.properties(user_id="someone-else"))

    wire.expect_channel_error(
        406, Basic.Publish, "user_id property set to 'someone-else'", f"user was '{target.user}'"
    )
    assert wire.count(queue) == 0
