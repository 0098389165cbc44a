from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tidegate.testing.device import hang_up


def test_a_thread_that_ends_just_as_it_is_stopped_is_no_error():
    client = Client(CallbackAPIVersion.VERSION2)

    class EndsWhenCompared:
        def __ne__(self, other):
            client._thread = None
            return True

    client._thread = EndsWhenCompared()
    hang_up(client)
    assert client._thread is None
