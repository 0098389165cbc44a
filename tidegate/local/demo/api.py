"""The demo's operator, which uses only the public API."""

from typing import Any, TypeVar

import httpx
import msgspec

from tidegate.local.errors import StackError
from tidegate.mapping.model import Mapping

T = TypeVar("T")


class Account(msgspec.Struct):
    username: str
    password: str
    root_topic: str


class Lineage(msgspec.Struct):
    device: str
    source_table: str
    holds: list[str]
    staged_rows: int
    server_watermark: int
    materialization_last_error: str | None


class Review(msgspec.Struct):
    id: int
    source_table: str
    status: str
    mapping: Mapping | None = None


class Control(msgspec.Struct):
    device: str
    source_table: str
    control_kind: str
    outcome: str | None
    reason: str | None = None


class Operator:
    """Makes a source of its own: `demo`, or `demo_2` and so on where that is taken."""

    def __init__(self, api: httpx.Client) -> None:
        self._api = api
        for number in range(1, 1000):
            self.source = "demo" if number == 1 else f"demo_{number}"
            response = api.post("/sources", json={"name": self.source})
            if response.status_code != httpx.codes.CONFLICT:
                break
        _body(response)

    def add_device(self, name: str) -> Account:
        response = self._api.post(f"/sources/{self.source}/devices", json={"name": name})
        return msgspec.convert(_body(response), Account)

    def set_cap(self, table: str, rows: int) -> None:
        policy = {"tables": {table: {"max_pending_rows_per_lineage": rows}}}
        _body(self._api.patch(f"/sources/{self.source}/policy", json=policy))

    def lineages(self) -> list[Lineage]:
        return self._list("/lineages", Lineage)

    def reviews(self) -> list[Review]:
        return self._list("/schema-reviews", Review)

    def controls(self) -> list[Control]:
        return self._list("/controls", Control)

    def approve(self, review: Review) -> None:
        _body(self._api.post(f"/schema-reviews/{review.id}/approve"))

    def _list(self, path: str, kind: type[T]) -> list[T]:
        items: list[T] = []
        query = {"source": self.source}
        while True:
            page = _body(self._api.get(path, params=query))
            items += (msgspec.convert(item, kind) for item in page["items"])
            if not page["next"]:
                return items
            query["cursor"] = page["next"]


def _body(response: httpx.Response) -> Any:
    if response.is_error:
        request = f"{response.request.method} {response.request.url.path}"
        raise StackError(f"the API answered {response.status_code} to {request}: {response.text}")
    return response.json()
