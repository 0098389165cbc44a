"""Integration events, once they are published."""

from datetime import datetime
from typing import Any

from tidegate.answers import Model
from tidegate.terminal import counted, duration


class PublishedEvent(Model):
    """An event in the history. `position` rises in the order of publication, and is a cursor."""

    position: int
    type: str
    event_id: str
    source: str
    device: str | None
    source_table: str
    occurred_at: datetime
    data: dict[str, Any]

    @property
    def name(self) -> str:
        """The word of its type that comes before the version, such as `ingestion_paused`."""
        return self.type.split(".")[-2]

    @property
    def summary(self) -> str:
        """What happened, in a few words. It is empty for a kind that this version cannot read."""
        match self.name, self.data:
            case "requested", {"control_kind": kind, "server_watermark": mark, "reason": reason}:
                return f"{kind} at watermark {mark}" + (f": {reason}" if reason else "")
            case "ingestion_paused", {"hold": hold, "reason": reason}:
                return f"{hold} hold: {reason}"
            case "ingestion_resumed", {"released_hold": hold, "server_watermark": mark}:
                return f"{hold} hold released at watermark {mark}"
            case "generation_began", {"generation": number}:
                return f"generation {number}: the database was replaced or restored"
            case "gap_recorded", {"cause": cause, "detail": detail}:
                return f"{cause}: {detail}"
            case "materialized", {"first_commit_seq": first, "last_commit_seq": last}:
                return f"{counted(self.data['row_count'], 'row')}, seq {first} to {last}"
            case "materialization_failed", {"failure_count": count, "error": error}:
                return f"failure {count}: {error}"
            case "queued", {"review_id": review, "classification": classification}:
                return f"review {review}, {classification}"
            case "approved", {"review_id": review, "actor": actor, "mirror_table": table}:
                return f"review {review} by {actor}, into {table}"
            case "rejected", {"review_id": review, "actor": actor, "reason": reason}:
                return f"review {review} by {actor}: {reason or 'no reason given'}"
            case "went_offline" | "came_online", {"last_seen_at": seen, "flapping": flapping}:
                silence = (self.occurred_at - datetime.fromisoformat(seen)).total_seconds()
                return f"last seen {duration(silence)} earlier" + ", flapping" * bool(flapping)
            case "completeness_changed", {"complete_through": through, "unproven": unproven}:
                return f"complete through {through}" if through else f"{unproven:,} cannot prove it"
            case "release_changed", {"publication": name, "release": release, "change": change}:
                return (
                    f"{name}: " + (f"release {release}" if release else "a release") + f" {change}"
                )
            case "access_changed", {"change": change, "reason": reason}:
                return str(change).replace("_", " ") + (f": {reason}" if reason else "")
            case "delivery_changed", {"publication": name, "state": state, "error": error}:
                return f"{name}: {state}" + (f": {error}" if error else "")
        return ""
