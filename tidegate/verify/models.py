"""The answer of `verify`, as the client reads it."""

from msgspec import field

from tidegate.api.models import Model


class Difference(Model):
    key: str
    kind: str
    repaired: bool


class Verification(Model):
    source_table: str
    equal: bool
    device_rows: int
    mirror_rows: int
    differences: list[Difference]
    more: bool
    changing_rows: int
    snapshot_requested: bool
    traffic_bytes: int
    rows_equal: bool = False
    unproved: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
