"""Describes the commands, arguments and flags of a Typer or an argparse program."""

import argparse
import enum
import typing

import typer

from .describe_python import describe_value


def describe_typer(app):
    return _typer_command(typer.main.get_command(app))


def _typer_command(command):
    described = {}
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    hints = typing.get_type_hints(command.callback) if command.callback else {}
    for parameter in command.params:
        facts = {"required": True} if parameter.required else _default(parameter.default)
        if parameter.multiple or parameter.nargs == -1:
            facts["repeats"] = True
        if choices := _choices(hints.get(parameter.name)):
            facts["choices"] = choices
        if parameter.envvar:
            facts["variable"] = parameter.envvar
        if parameter in arguments:
            described[f"#{arguments.index(parameter)}"] = facts
        else:
            facts["takes_value"] = not parameter.is_flag
            described |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], facts)
    for name, subcommand in getattr(command, "commands", {}).items():
        described[name] = _typer_command(subcommand)
    return described


def _choices(hint):
    if isinstance(hint, enum.EnumType):
        return [member.value for member in hint]
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    return [choice for part in typing.get_args(hint) for choice in _choices(part)]


def describe_argparse(parser):
    described = {}
    arguments = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            described |= {name: describe_argparse(sub) for name, sub in action.choices.items()}
            continue
        facts = {"required": True} if action.required else _default(action.default)
        facts["takes_value"] = action.nargs != 0
        if isinstance(action, argparse._AppendAction):
            facts["repeats"] = True
        if action.choices:
            facts["choices"] = list(action.choices)
        described |= dict.fromkeys(action.option_strings or [f"#{arguments.index(action)}"], facts)
    return described


def _default(value):
    unset = value is None or value is False or value in ([], argparse.SUPPRESS)
    return {} if unset else {"default": describe_value(value)}
