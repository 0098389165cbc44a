"""The causes of gaps: ways in which rows or changes can be lost that no snapshot brings back."""

from __future__ import annotations

import uuid
from typing import Any

QUEUE_DISCARDED = "queue_discarded"
JOURNAL_BROKEN = "journal_broken"
DELETED_UNSENT = "deleted_unsent"
CLOUD_LOST_ROWS = "cloud_lost_rows"
FORK_UNKNOWN = "fork_unknown"
VALUES_MISSED = "values_missed"
# This one is for `every_change` tables only.
STATE_RESTORED = "state_restored"
# The cloud records this one only if it has had the table before.
STATE_LOST = "state_lost"

CHANGED_UNSEEN = (
    "rows changed while the table was not captured, and may be other rows under the same keys."
    " The versions that they replace are in the history table"
)


def widened(pending: dict[str, Any] | None, cause: str, detail: str, rows: int) -> dict[str, Any]:
    """Return the gap to report after another loss. `pending` is one that the cloud may lack."""
    name = uuid.uuid4().hex
    if pending and pending["cause"] != STATE_LOST:  # The first cause explains the rest.
        cause, detail = pending["cause"], pending["detail"]
        name, rows = pending["id"].partition("-")[0], rows + pending.get("rows", 0)
    # The cloud knows by the start of the id that a count includes an earlier one.
    return {"id": f"{name}-{uuid.uuid4().hex[:8]}", "cause": cause, "detail": detail, "rows": rows}
