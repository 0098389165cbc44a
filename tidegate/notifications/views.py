"""The request body of a webhook, and who may name its address."""

from typing import Annotated

from fastapi import Depends
from pydantic import Field

from tidegate.api.auth import Caller, Manager
from tidegate.api.fields import Body
from tidegate.notifications.models import Format


class NewWebhook(Body):
    url: Annotated[str, Field(max_length=2000)]
    format: Format = Field(default="json", description="Slack takes `json`")


async def _for_all_sources(caller: Manager) -> Caller:
    # The API's process calls the address, from inside the deployment's network.
    caller.require(None)
    return caller


AddressNamer = Annotated[Caller, Depends(_for_all_sources)]
