"""The private parts of Faust, aiokafka and paho that Tidegate uses.

When one of these fails after an upgrade, read the library's change before you edit the lists.
"""

import ast
import inspect
import re
from pathlib import Path

import faust
import pytest
from aiokafka.consumer import AIOKafkaConsumer as StockConsumer
from faust.transport.drivers import aiokafka as stock
from paho.mqtt.client import Client

from tidegate.agents.runtime import driver, libraries
from tidegate.connectors.mqtt import receiver, sender
from tidegate.device.link import transport

ROOT = Path(__file__).parents[2]
ADAPTERS = {Path(module.__file__).resolve() for module in (driver, receiver, sender, transport)}

METHODS = {
    (libraries, "_bootstrap"): "async def (self)",
    (libraries, "_send"): "def (self, request, expect_response)",
    (StockConsumer, "highwater"): "def (self, partition)",
    (StockConsumer, "stop"): "async def (self)",
    (stock.Consumer, "verify_event_path"): "def (self, now, tp)",
    (stock.Consumer, "_getmany"): "async def (self, active_partitions, timeout)",
    (stock.Consumer, "_filter_committable_offsets"): "def (self, tps)",
    (stock.Consumer, "seek_to_committed"): "async def (self)",
    (stock.Consumer, "on_partitions_revoked"): "async def (self, revoked)",
    (stock.Consumer, "on_partitions_assigned"): "async def (self, assigned, generation_id)",
    (faust.App, "on_first_start"): "async def (self)",
    (faust.App, "on_rebalance_end"): "def (self)",
    (Client, "_create_socket_connection"): "def (self)",
    (Client, "_sock_recv"): "def (self, bufsize)",
    (Client, "_handle_publish"): "def (self)",
    (Client, "_packet_queue"): "def (self, command, packet, mid, qos, info)",
}
ATTRIBUTES = [
    (stock.Consumer, "callback"),
    (Client, "_sock"),
    (Client, "_in_packet"),
    (Client, "_max_inflight_messages"),
]


def source_of(cls):
    """The code of a class and of its bases."""
    modules = {inspect.getmodule(base) for base in cls.__mro__}
    files = [getattr(module, "__file__", "") for module in modules]
    return "\n".join(Path(file).read_text() for file in files if file.endswith(".py"))


def private_attributes(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    return [n for n in nodes if isinstance(n, ast.Attribute) and re.match("_[a-z]", n.attr)]


@pytest.mark.parametrize(("cls", "name"), METHODS)
def test_a_method_keeps_its_signature(cls, name):
    method = getattr(cls, name)
    kind = "async def" if inspect.iscoroutinefunction(method) else "def"
    assert f"{kind} ({', '.join(inspect.signature(method).parameters)})" == METHODS[cls, name]


@pytest.mark.parametrize(
    ("cls", "name"),
    [each for each in METHODS if each[1].startswith("_") and each[0] is not libraries],
)
def test_the_library_still_calls_a_method(cls, name):
    assert re.search(rf"self\.{name}\b", source_of(cls))


@pytest.mark.parametrize(("cls", "name"), ATTRIBUTES)
def test_the_library_still_has_and_reads_an_attribute(cls, name):
    source = source_of(cls)
    assert hasattr(cls, name) or re.search(rf"self\.{name}(: [^=\n]+)? = ", source)
    assert re.search(rf"self\.{name}\b(?!:| = )", source)


def test_the_lists_have_every_private_name_of_the_adapters():
    listed = {name for _, name in [*METHODS, *ATTRIBUTES]}
    subclasses = [driver._Consumer, driver.App, receiver.Receiver, sender.Sender]
    subclasses += [transport.Transport]
    bases = "\n".join(source_of(each.__base__) for each in subclasses)
    used = {node.attr for path in ADAPTERS for node in private_attributes(path)}
    used |= {name for each in subclasses for name in vars(each) if re.match("_[a-z]", name)}
    theirs = {name for name in used if re.search(rf"(\.|def ){name}\b", bases)}
    assert theirs - listed == set()


def test_no_other_user_of_these_libraries_reaches_into_an_object():
    uses_one = re.compile(r"^(from|import) (faust|mode|aiokafka|paho)\b", re.MULTILINE)
    files = {
        path.resolve()
        for folder in ("agents", "connectors", "tidegate")
        for path in (ROOT / folder).rglob("*.py")
        if uses_one.search(path.read_text())
    }
    assert files > ADAPTERS
    assert [
        f"{path.name}: {ast.unparse(node)}"
        for path in files - ADAPTERS
        for node in private_attributes(path)
        if ast.unparse(node.value) != "self"
    ] == []
