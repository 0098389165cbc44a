"""Types for parameters and bodies, which let in only what Postgres can take."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tidegate.topics.mqtt import NAME_PATTERN

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Text = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]
# OpenAPI's bounds pass through floats, which are exact up to here.
Id = Annotated[int, Field(ge=1, le=2**53)]
# Left to itself, pydantic would read `2030` as so many seconds into 1970.
Moment = Annotated[datetime, BeforeValidator(datetime.fromisoformat)]


class Body(BaseModel):
    """A request body. A misspelt field is an error rather than a change that never happens."""

    model_config = ConfigDict(extra="forbid", strict=True)
