"""The fields of a form that a browser has sent."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request

from tidegate.errors import Invalid

_MAX_FIELDS = 10_000


async def _read_form(request: Request) -> dict[str, str]:
    if request.method != "POST":
        return dict(request.query_params)
    try:
        return dict(parse_qsl((await request.body()).decode(), max_num_fields=_MAX_FIELDS))
    except ValueError as error:
        raise Invalid(f"the form cannot be read: {error}") from None


Form = Annotated[dict[str, str], Depends(_read_form)]
"""The fields that are not empty: from the body of a POST, or else from the address."""
