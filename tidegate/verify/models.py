"""The answer of `verify`."""

from typing import Literal

from tidegate.answers import Model, about

MAX_DIFFERENCES = 1000


class Difference(Model):
    key: str
    """The mirror's `_key`."""
    kind: Literal["missing", "extra", "changed"]
    """Missing from the mirror, only in the mirror, or there with other values."""
    repaired: bool = False


class Verification(Model):
    lineage_id: int
    source: str
    device: str
    source_table: str
    equal: bool = about("No row differs after any repair, and nothing is unproved")
    rows_equal: bool = about("No row that was compared differs, after any repair")
    unproved: list[str] = about("Open gaps, and data that the device keeps back")
    not_compared: list[str] = about("What someone chose to leave out, or accepted")
    device_rows: int
    mirror_rows: int
    differences: list[Difference]
    more: bool = about(f"It stopped at {MAX_DIFFERENCES} differences")
    changing_rows: int = about("Rewritten so fast that they could not be compared")
    ignored_columns: list[str] = about("Left out of the mirror by the review")
    snapshot_requested: bool = about("The repair is left to a snapshot")
    traffic_bytes: int = about("Verify's own payloads, in both directions")
    expired_rows: int | None = about(
        "On the device, and left out because retention expires them", default=None
    )
    erased_rows: int = about("On the device, and kept out because they were erased", default=0)
    misfits: dict[str, int] = about(
        "By column, the values that are only in `_exact`, since its type cannot hold them",
        default={},
    )
