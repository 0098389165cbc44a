"""Request bodies for publications. A configuration file has the same definitions."""

from typing import Annotated, Literal, Self

from fastapi import Depends
from msgspec import convert, to_builtins
from pydantic import Field

from tidegate.api.auth import SourceManager
from tidegate.api.context import Db
from tidegate.api.fields import WITHOUT_NUL, Body, Id, Name, Text
from tidegate.fleet.rules import MAX_LABELS, label_key
from tidegate.publications.rules import DEFAULT_HALT_PERCENT, Definition
from tidegate.publications.service import Publishing
from tidegate.sources.store import get_source
from tidegate.wire.releases import MAX_TABLES

Identifier = Annotated[str, Field(min_length=1, max_length=63, pattern=WITHOUT_NUL)]


class FilterEntry(Body):
    """A device gets the rows whose column equals its label, or with `device` its name."""

    column: Identifier
    label: Text | None = None
    device: bool = False


class TableEntry(Body):
    relation: Text = Field(alias="from", description="SCHEMA.TABLE, or a view, without quotes")
    to: Identifier | None = Field(default=None, description="On the device. The same by default")
    key: list[Identifier] = Field(min_length=1, max_length=32)
    filter: FilterEntry | None = None


class DefinitionEntry(Body):
    release: Literal["auto", "manual"] = "auto"
    halt_percent: Annotated[int, Field(ge=1, le=100)] = DEFAULT_HALT_PERCENT
    tables: list[TableEntry] = Field(min_length=1, max_length=MAX_TABLES)

    @classmethod
    def of(cls, definition: Definition) -> Self:
        return cls.model_validate(to_builtins(definition))

    def definition(self) -> Definition:
        given = self.model_dump(by_alias=True)
        for table in given["tables"]:
            table["to"] = table["to"] or table["from"].partition(".")[2]
            if (chooser := table["filter"]) and chooser["label"] is not None:
                chooser["label"] = label_key(chooser["label"])
        return convert(given, Definition)


class NewPublication(DefinitionEntry):
    name: Name


class NewRelease(Body):
    """With either field it is a canary: for that share of the devices that have those labels."""

    labels: list[Text] = Field(default=[], max_length=MAX_LABELS, description="KEY=VALUE")
    percent: Annotated[float, Field(gt=0, le=100)] | None = None


class Promotion(Body):
    force: bool = Field(default=False, description="Also if it is halted")


class Rollback(Body):
    to: Id | None = Field(default=None, description="By default, the release before the latest")


class Forgetting(Body):
    tables: list[Identifier] = Field(
        default=[], max_length=MAX_TABLES, description="By their names on devices. All by default"
    )


def _publishing(source: Name, caller: SourceManager, connection: Db) -> Publishing:
    found = get_source(connection, source)
    return Publishing(connection, found, caller.name, caller.token.source is None)


Publisher = Annotated[Publishing, Depends(_publishing)]
