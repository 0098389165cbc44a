"""`tidegate-device status`: where each table stands, from the state file."""

from __future__ import annotations

import json
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tidegate.wire.settings import BUILT_IN

from ..link.meter import Meter
from ..queue.lineage import LocalLineage
from ..queue.state import State, is_locked
from ..receive.copy import Holding, read_holdings
from ..receive.settings import NOTE


@dataclass
class TableStatus:
    table: str
    state: str
    journal_epoch: str
    published_commit_seq: int
    receipted_commit_seq: int
    server_watermark: int
    buffered_rows: int
    buffered_bytes: int
    pause_reason: str | None
    snapshot_due: str | None
    problem: str | None
    bytes_this_month: int = 0


@dataclass
class PublicationStatus:
    publication: str
    tables: list[str]
    # The release that `state` is about.
    release: int
    state: str
    drifts: int
    problem: str | None


@dataclass
class AgentStatus:
    running: bool
    connection: str | None
    database_error: str | None
    tables: list[TableStatus]
    bytes_this_month: int = 0
    is_budget_spent: bool = False
    publications: list[PublicationStatus] = field(default_factory=list)
    receive_error: str | None = None
    # As the cloud wants them. A publication `_settings` that has failed says what is not in force.
    cloud_settings: dict[str, Any] = field(default_factory=dict)

    def lines(self) -> list[str]:
        lines = [
            f"The agent is running: {self.connection}" if self.running else "No agent is running"
        ]
        lines += [self.database_error] if self.database_error else []
        lines.append(f"The link has carried {self.bytes_this_month} bytes this month")
        lines += [
            "Only urgent tables are sent: it is ahead of monthly_bytes"
        ] * self.is_budget_spent
        width = max((len(table.table) for table in self.tables), default=0)
        for table in self.tables:
            lines.append(
                f"{table.table:{width}}  {table.state:8}  watermark {table.server_watermark},"
                f" {table.buffered_rows} rows buffered ({table.buffered_bytes} bytes),"
                f" {table.bytes_this_month} bytes sent this month"
            )
            details = {
                "paused": table.pause_reason,
                "needs a snapshot": table.snapshot_due,
                "problem": table.problem,
            }
            lines += [f"  {label}: {text}" for label, text in details.items() if text]
        lines += [f"It cannot receive: {self.receive_error}"] if self.receive_error else []
        for each in self.publications:
            what = f"Receives {', '.join(each.tables)}" if each.tables else "From the cloud"
            lines.append(f"{what}: release {each.release} of {each.publication}, {each.state}")
            lines += [f"  local edits repaired: {each.drifts}"] if each.drifts else []
            lines += [f"  problem: {each.problem}"] if each.problem else []
        if self.cloud_settings:
            lines.append(f"The cloud sets {json.dumps(self.cloud_settings, ensure_ascii=False)}")
        return lines


def status(path: Path) -> AgentStatus:
    """Read the status of the agent and of each table from the state file at `path`."""
    with closing(State(path, read_only=True)) as state, state.transaction(), state.decoding():
        running, meter = is_locked(path), Meter(**state.note("meter", {}))
        faults, held = state.note("receive_faults", {}), read_holdings(Path(f"{path}.received"))
        return AgentStatus(
            running,
            state.note("connection", "connecting") if running else None,
            state.note("database_error"),
            [_describe(each, meter) for _, each in sorted(LocalLineage.load_all(state).items())],
            meter.bytes,
            meter.is_spent,
            [_describe_holding(each, faults.get(each.name)) for each in held],
            faults.get(""),
            state.note(NOTE, {}).get("wanted", {}),
        )


def _describe_holding(holding: Holding, fault: str | None) -> PublicationStatus:
    if holding.fetching:
        state = "downloading"
    elif fault:
        state = "failed"
    else:
        state = "applied" if holding.applied == holding.copy else "waiting"
    tables = [table.name for table in holding.tables if holding.name not in BUILT_IN]
    return PublicationStatus(holding.name, tables, holding.release, state, holding.drifts, fault)


def _describe(lineage: LocalLineage, meter: Meter) -> TableStatus:
    progress, record = lineage.progress, lineage.record
    if progress.paused:
        state = "paused"
    elif record.error:
        state = "stopped"
    elif progress.snapshot_due or lineage.is_in_snapshot or record.is_comparing:
        state = "snapshot"
    else:
        state = "sending" if record.buffered_rows else "synced"
    return TableStatus(
        table=lineage.name,
        state=state,
        journal_epoch=progress.epoch,
        published_commit_seq=progress.published,
        receipted_commit_seq=progress.receipted,
        server_watermark=progress.server_watermark,
        buffered_rows=record.buffered_rows,
        buffered_bytes=record.buffered_bytes,
        pause_reason=progress.pause_reason,
        snapshot_due=progress.snapshot_due,
        problem=lineage.problem(),
        bytes_this_month=meter.table_bytes.get(lineage.name, 0),
    )
