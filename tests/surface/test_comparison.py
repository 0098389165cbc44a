"""The comparison with a release passes additions and catches each kind of break."""

import argparse
import enum
from typing import Annotated, Literal

import msgspec
import pytest
import typer
from fastapi import FastAPI
from pydantic import create_model

from tests.surface.describe_commands import describe_argparse, describe_typer
from tests.surface.describe_python import describe
from tests.surface.describe_routes import describe_routes
from tests.surface.snapshots import breaking_changes


def changes(describer, old, new):
    return "; ".join(breaking_changes(describer(old), describer(new)))


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda a, b=1, c=2, *, d=3: None, ""),
        (lambda a=0, b=1: None, ""),
        (lambda a: None, "parameters b: is gone"),
        (lambda a, b: None, "parameters b: is newly required"),
        (lambda a, b=1, *, c: None, "parameters c: is newly required"),
        (lambda a, b=2: None, "parameters b default: was 1, is 2"),
        (lambda a, c=2, b=1: None, "parameters b position: was 1, is 2"),
        (lambda a, *, b=1: None, "parameters b position: is gone"),
    ],
)
def test_functions(new, expected):
    assert changes(describe, lambda a, b=1: None, new) == expected


class Device:
    def __init__(self):
        self.name = "pump"

    def send(self):
        pass


class RicherDevice(Device):
    def close(self):
        pass


class PoorerDevice:
    def __init__(self, name):
        self._name = name

    def close(self):
        self.closed = True


class Ack(msgspec.Struct):
    id: str = msgspec.field(name="$id")


class RenamedAck(msgspec.Struct):
    id: str = msgspec.field(name="$key")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (Device, RicherDevice, ""),
        (
            Device,
            PoorerDevice,
            "attributes: name is gone; methods send: is gone; parameters name: is newly required",
        ),
        (Ack, RenamedAck, "encoded_as id: was '$id', is '$key'"),
        (enum.Enum("E", "A"), enum.Enum("E", "A B"), ""),
        (enum.Enum("E", "A B"), enum.Enum("E", "A"), "members B: is gone"),
        (Literal["a", "b"], Literal["a"], "alias: b is gone"),
        ("edge.v1", "edge.v2", ": was 'edge.v1', is 'edge.v2'"),
    ],
)
def test_classes_and_constants(old, new, expected):
    assert changes(describe, old, new) == expected


def show(name: str, state: Literal["on", "off"] = "on"): ...
def show_more(table: str, state: Literal["on", "off", "all"] = "on", wide: bool = False): ...
def show_no_flag(name: str): ...
def show_fewer_choices(name: str, state: Literal["on"] = "on"): ...
def show_needs_flag(name: str, state: Annotated[Literal["on", "off"], typer.Option()]): ...


def typer_program(command):
    app = typer.Typer(add_completion=False)
    app.command()(command)
    return describe_typer(app)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (show_more, ""),
        (show_no_flag, "--state: is gone"),
        (show_fewer_choices, "--state choices: off is gone"),
        (show_needs_flag, "--state: is newly required"),
    ],
)
def test_typer_commands(new, expected):
    assert changes(typer_program, show, new) == expected


def argparse_program(flags):
    parser = argparse.ArgumentParser()
    run = parser.add_subparsers().add_parser("run")
    for flag, options in flags.items():
        run.add_argument(flag, **options)
    return describe_argparse(parser)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"--db": {}, "--once": {}}, ""),
        ({}, "run --db: is gone"),
        ({"--db": {"required": True}}, "run --db: is newly required"),
        ({"--db": {"action": "store_true"}}, "run --db takes_value: was True, is False"),
    ],
)
def test_argparse_commands(new, expected):
    assert changes(argparse_program, {"--db": {}}, new) == expected


def api(fields):
    app, model = FastAPI(), create_model("Thing", **fields)

    @app.post("/things")
    def add(thing: model) -> list[model]: ...

    return describe_routes(app.openapi())


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"id": (int, ...), "note": (str, "")}, []),
        ({"id": (int, ...), "note": (str, ...)}, ["body .note: is newly required"]),
        ({"key": (int, 0)}, ["body .id: is gone", "200 [] .id: is gone"]),
        ({"id": (int | None, ...)}, ["200 [] .id: was 'integer', is 'integer|null'"]),
        ({"id": (int, 0)}, ["200 [] .id: was 'integer', is 'integer|absent'"]),
    ],
)
def test_routes(new, expected):
    found = breaking_changes(api({"id": (int, ...)}), api(new))
    assert found == [f"POST /things {change}" for change in expected]
