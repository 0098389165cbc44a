"""What the downlink's client writes in bulk, as the real broker hands it to a stock client."""

from contextlib import closing

from tidegate.connectors.mqtt.client import broker_address, new_client
from tidegate.connectors.mqtt.publisher import Publisher
from tidegate.local.waiting import wait_until
from tidegate.schemas.downlink import Downlink
from tidegate.settings import Settings
from tidegate.topics.mqtt import Down
from tidegate.wire.messages import RECIPIENT

# Around each size at which a packet's length takes another byte.
SIZES = [0, *range(30, 130), *range(16_290, 16_390), 2_200_000]


def test_receipts_of_any_size_come_whole_and_in_order_past_those_that_cannot_go(stack, source):
    variables = stack.endpoints.server_environment().items()
    settings = Settings(**{name.removeprefix("TIDEGATE_").lower(): v for name, v in variables})
    name, listener, received, granted = source.name, new_client(settings, source.name), [], []
    sent = [
        Downlink(name, f"d{n}", Down.RECEIPT, bytes([n]) * size) for n, size in enumerate(SIZES)
    ]
    unsendable = [Downlink(name, "a/b", Down.RECEIPT, b""), Downlink(name, "d1", "other", b"")]
    listener.on_message = lambda _client, _data, message: received.append(message)
    listener.on_subscribe = lambda *answer: granted.append(answer)
    listener.connect(*broker_address(settings))
    listener.subscribe(f"{name}/#")
    listener.loop_start()
    with closing(Publisher(settings)) as publisher:
        wait_until(lambda: granted and publisher.connected, "they did not connect")
        publisher.publish(*sent[:50], *unsendable, *sent[50:])
        wait_until(lambda: len(received) >= len(sent), "some did not come")
    listener.disconnect()

    assert [(each.topic, each.properties.UserProperty, each.payload) for each in received] == [
        (
            f"{name}/{each.device}/{Down.RECEIPT}",
            [(RECIPIENT, f"{name}/{each.device}")],
            each.payload,
        )
        for each in sent
    ]
