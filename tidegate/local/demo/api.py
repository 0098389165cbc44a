"""The demo's operator, which uses only the public API."""

from typing import Any

import httpx
import msgspec

from tidegate.answers import Json, M, parse, parse_each
from tidegate.fleet.models import IssuedDevice
from tidegate.holds.models import SentControl
from tidegate.lineages.models import LineageView
from tidegate.local.errors import StackError
from tidegate.mirror.rules.mapping import Mapping
from tidegate.reviews.models import ReviewView


class Operator:
    """Makes a source of its own: `demo`, or `demo_2` and so on where that is taken."""

    def __init__(self, api: httpx.Client, name: str = "demo") -> None:
        self._api = api
        for number in range(1, 1000):
            self.source = name if number == 1 else f"{name}_{number}"
            response = api.post("/sources", json={"name": self.source})
            if response.status_code != httpx.codes.CONFLICT:
                break
        _body(response)

    def add_device(self, name: str, **labels: str) -> IssuedDevice:
        path = f"/sources/{self.source}/devices"
        issued = parse(IssuedDevice, _body(self._api.post(path, json={"name": name})))
        if labels:
            _body(self._api.patch(f"{path}/{name}", json={"labels": labels}))
        return issued

    def set_cap(self, table: str, rows: int) -> None:
        self.change_policy({"tables": {table: {"max_pending_rows_per_lineage": rows}}})

    def change_policy(self, patch: Json) -> None:
        _body(self._api.patch(f"/sources/{self.source}/policy", json=patch))

    def publish(self, publication: Json) -> None:
        _body(self._api.post(f"/sources/{self.source}/publications", json=publication))

    def unpublish(self, name: str) -> None:
        _body(self._api.delete(f"/sources/{self.source}/publications/{name}"))

    def pause(self, lineage: LineageView, reason: str) -> None:
        _body(self._api.post(f"/lineages/{lineage.id}/pause", json={"reason": reason}))

    def lineages(self) -> list[LineageView]:
        return self._list("/lineages", LineageView)

    def reviews(self) -> list[ReviewView]:
        return self._list("/schema-reviews", ReviewView)

    def mapping_of(self, table: str) -> Mapping:
        """Return the whole of the one approved mapping of a table."""
        (review,) = (each for each in self.reviews() if each.source_table == table and each.mapping)
        return msgspec.convert(review.raw["mapping"], Mapping)

    def controls(self) -> list[SentControl]:
        return self._list("/controls", SentControl)

    def approve(self, review: ReviewView) -> None:
        _body(self._api.post(f"/schema-reviews/{review.id}/approve"))

    def _list(self, path: str, kind: type[M]) -> list[M]:
        items: list[M] = []
        query = {"source": self.source}
        while True:
            page = _body(self._api.get(path, params=query))
            items += parse_each(kind, page["items"])
            if not page["next"]:
                return items
            query["cursor"] = page["next"]


def _body(response: httpx.Response) -> Any:
    if response.is_error:
        request = f"{response.request.method} {response.request.url.path}"
        raise StackError(f"the API answered {response.status_code} to {request}: {response.text}")
    return response.json() if response.content else None
