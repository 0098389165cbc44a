"""Types for parameters and bodies, which let in only what Postgres can take."""

from datetime import datetime
from itertools import islice
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tidegate.fleet.rules import MAX_LABELS
from tidegate.topics.mqtt import NAME_PATTERN

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
WITHOUT_NUL = r"^[^\x00]*$"
Text = Annotated[str, Field(max_length=1000, pattern=WITHOUT_NUL)]
# OpenAPI's bounds pass through floats, which are exact up to here.
Id = Annotated[int, Field(ge=1, le=2**53)]
# Left to itself, pydantic would read `2030` as so many seconds into 1970.
Moment = Annotated[datetime, BeforeValidator(datetime.fromisoformat)]
TOKEN_NAME_PATTERN = r"^[A-Za-z0-9_.@ -]{1,100}$"
TokenName = Annotated[str, Field(pattern=TOKEN_NAME_PATTERN)]
Lifetime = Annotated[int, Field(ge=1, le=36_500 * 86_400)]
LabelPatch = Annotated[
    dict[Text, Text | None],
    Field(max_length=2 * MAX_LABELS, description="Null removes a label. Others stay as they are"),
]
Selector = Annotated[
    list[Text] | None,
    Query(max_length=MAX_LABELS, description="KEY=VALUE. Only devices with all of these labels"),
]

MAX_ITEMS = 5000
_UNKNOWN_NAMED = 3


class Body(BaseModel):
    """A request body. A misspelt field is an error rather than a change that never happens."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _bound_errors(cls, sent: Any) -> Any:
        """Leave pydantic little to object to, since it builds an error for every fault."""
        if not isinstance(sent, dict):
            return sent
        fields = [field.alias or name for name, field in cls.model_fields.items()]
        known = {name: sent[name] for name in fields if name in sent}
        for name, value in known.items():
            if isinstance(value, dict | list) and len(value) > MAX_ITEMS:
                raise ValueError(f"{name} has more than {MAX_ITEMS} items")
        unknown = islice((name for name in sent if name not in fields), _UNKNOWN_NAMED)
        return known | {name: sent[name] for name in unknown}
