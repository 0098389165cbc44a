"""`tidegate-device status`: where each table stands, from the state file."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from .lineage import LocalLineage
from .state import State, is_locked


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


@dataclass
class AgentStatus:
    running: bool
    connection: str | None
    database_error: str | None
    tables: list[TableStatus]

    def lines(self) -> list[str]:
        lines = [
            f"The agent is running: {self.connection}" if self.running else "No agent is running"
        ]
        lines += [self.database_error] if self.database_error else []
        width = max((len(table.table) for table in self.tables), default=0)
        for table in self.tables:
            lines.append(
                f"{table.table:{width}}  {table.state:8}  watermark {table.server_watermark},"
                f" {table.buffered_rows} rows buffered ({table.buffered_bytes} bytes)"
            )
            details = {
                "paused": table.pause_reason,
                "needs a snapshot": table.snapshot_due,
                "problem": table.problem,
            }
            lines += [f"  {label}: {text}" for label, text in details.items() if text]
        return lines


def status(path: Path) -> AgentStatus:
    """Read the status of the agent and of each table from the state file at `path`."""
    with closing(State(path, read_only=True)) as state, state.transaction():
        running = is_locked(path)
        return AgentStatus(
            running,
            state.note("connection", "connecting") if running else None,
            state.note("database_error"),
            [_describe(lineage) for _, lineage in sorted(LocalLineage.load_all(state).items())],
        )


def _describe(lineage: LocalLineage) -> TableStatus:
    progress, record = lineage.progress, lineage.record
    if progress.paused:
        state = "paused"
    elif record.error:
        state = "stopped"
    elif progress.snapshot_due or not 0 < progress.complete_at <= progress.receipted:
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
    )
