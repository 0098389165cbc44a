"""A source's operator, and devices with nothing but a stock MQTT or AMQP client."""

import secrets
import threading
import warnings
from contextlib import suppress
from urllib.parse import urlsplit

import pika
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv311

from tidegate.connectors.rabbitmq.definitions import session_queue
from tidegate.local.waiting import wait_until
from tidegate.testing.device import hang_up
from tidegate.testing.source import ScratchSource

ROWS, CONTROL = "sync/rows/batch", "sync/ingest/control"


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def routing_key(topic):
    return topic.replace("/", ".").replace("+", "*")


def dead_lettering(topic):
    """The arguments of a queue that passes each message on to a topic at once."""
    return {
        "x-dead-letter-exchange": "amq.topic",
        "x-dead-letter-routing-key": routing_key(topic),
        "x-message-ttl": 0,
    }


class Tenant(ScratchSource):
    def __init__(self, endpoints, **policy):
        super().__init__(endpoints, **policy)
        self.path = f"/sources/{self.name}"
        self.id = self.call("GET", self.path)["id"]

    def set_enabled(self, enabled):
        self.call("PATCH", self.path, {"enabled": enabled})

    def state(self):
        return self.call("GET", self.path)["state"]

    def totals(self):
        return self.call("GET", f"{self.path}/metrics", step=3600)["totals"]

    def wait_for(self, **wanted):
        """Wait for these live figures. A function stands for any value that it accepts."""

        def reached():
            state = self.state()
            met = (v(state[k]) if callable(v) else state[k] == v for k, v in wanted.items())
            return all(met) and state

        return wait_until(reached, lambda: f"{wanted} is not in {self.state()}", step=0.2)


class Mqtt:
    """One connection, which is never made again."""

    def __init__(self, url, device, protocol=MQTTv311, client_id=None):
        self.root = device["root_topic"]
        self.answers, self.received, self.closed = {}, [], threading.Event()
        self.client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id or device["username"],
            protocol=protocol,
            reconnect_on_failure=False,
        )
        client.username_pw_set(device["username"], device["password"])
        client.max_inflight_messages = 1000
        client.on_connect = lambda _c, _u, _f, code, _p: self.answers.update(connect=code)
        client.on_publish = lambda _c, _u, mid, code, _p: self.answers.update({mid: code})
        client.on_subscribe = lambda _c, _u, mid, codes, _p: self.answers.update({mid: codes[0]})
        client.on_message = lambda _c, _u, message: self.received.append(message.payload)
        client.on_disconnect = lambda *_: self.closed.set()
        client.connect(urlsplit(url).hostname, urlsplit(url).port)
        client.loop_start()
        self.let_in = self.succeeded("connect")

    def send(self, payload, qos=1, topic=None, properties=None):
        topic = topic or f"{self.root}/{ROWS}"
        return self.client.publish(topic, payload, qos, properties=properties).mid

    def publish(self, *payloads, **options):
        """Whether the broker took them all."""
        return all(map(self.succeeded, [self.send(payload, **options) for payload in payloads]))

    def subscribe(self, topic):
        return self.succeeded(self.client.subscribe(topic, 1)[1])

    def succeeded(self, request):
        wait_until(lambda: request in self.answers or self.closed.is_set(), "no answer", step=0.005)
        return request in self.answers and not self.answers[request].is_failure

    def is_alive(self):
        """Whether the broker answers, which it does only after all that was sent before."""
        return self.subscribe(f"{self.root}/{CONTROL}")

    def wait_closed(self):
        wait_until(self.closed.is_set, "the connection is still open")

    def close(self):
        hang_up(self.client)


class Amqp:
    """One connection, with publisher confirms."""

    def __init__(self, url, device):
        self.root, self.queue = device["root_topic"], session_queue(device["username"])
        parameters = pika.URLParameters(url)
        parameters.credentials = pika.PlainCredentials(device["username"], device["password"])
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.connection = pika.BlockingConnection(parameters)
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def publish(self, payload, topic=None, headers=None):
        key = (topic or f"{self.root}/{ROWS}").replace("/", ".")
        properties = pika.BasicProperties(delivery_mode=2, headers=headers)
        self.channel.basic_publish("amq.topic", key, payload, properties)

    def bind(self, topic, arguments=None):
        """Declare the account's own queue, and bind it to a topic."""
        self.channel.queue_declare(self.queue, durable=True, arguments=arguments)
        self.channel.queue_bind(self.queue, "amq.topic", routing_key(topic))
        return self.queue

    def close(self):
        with suppress(pika.exceptions.AMQPError):
            self.connection.close()


class Clients:
    """Makes the three above, and clears them away."""

    def __init__(self, endpoints):
        self.endpoints = endpoints
        self._endings = []
        url = urlsplit(endpoints.mqtt_url)
        self.own_account = {"username": url.username, "password": url.password, "root_topic": ""}

    def tenant(self, **policy):
        tenant = Tenant(self.endpoints, **policy)
        self._endings.append(tenant.close)
        return tenant

    def mqtt(self, device, **options):
        client = Mqtt(self.endpoints.mqtt_url, device, **options)
        self._endings.append(client.close)
        return client

    def amqp(self, device):
        client = Amqp(self.endpoints.amqp_url, device)
        self._endings.append(client.close)
        return client

    def tidegate(self):
        """A connection with Tidegate's own account, which may publish to devices."""
        return self.mqtt(self.own_account, client_id=secrets.token_hex(8))

    def close(self):
        for ending in reversed(self._endings):
            ending()
