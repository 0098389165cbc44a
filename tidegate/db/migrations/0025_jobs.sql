-- Jobs: work that grows with a table, done in short transactions.

CREATE TABLE tidegate.jobs (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind         text NOT NULL,
    source_id    integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    -- The rows that it works on, whose mirror writes wait. NULL is every table, or every device.
    source_table text,
    device       text,
    -- Set for a job that has no purpose once its lineage is gone.
    lineage_id   bigint REFERENCES tidegate.edge_table_lineages ON DELETE CASCADE,
    -- What it was asked to do, and how far it has come. It commits with each step.
    task         jsonb NOT NULL,
    state        text NOT NULL DEFAULT 'running',
    -- The state that it gets after its last step.
    ends_as      text NOT NULL DEFAULT 'done',
    cancellable  boolean NOT NULL DEFAULT false,
    -- Why its last step failed. NULL once one has succeeded.
    error        text,
    rows_done    bigint NOT NULL DEFAULT 0,
    rows_total   bigint,
    -- For how long it has been making progress.
    seconds      double precision NOT NULL DEFAULT 0,
    created_by   text NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    stepped_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at  timestamptz
);
CREATE INDEX ON tidegate.jobs (due_at) WHERE state = 'running';
CREATE INDEX ON tidegate.jobs (source_id, device) WHERE state = 'running';
CREATE INDEX ON tidegate.jobs (lineage_id);

ALTER TABLE tidegate.edge_table_lineages ADD swept_rank integer NOT NULL DEFAULT 1;

INSERT INTO tidegate.jobs
    (kind, source_id, source_table, device, lineage_id, task, cancellable, created_by, created_at)
SELECT 'backfill', l.source_id, l.source_table, d.name, l.id,
       jsonb_build_object('kind', 'backfill', 'requested_at', b.requested_at, 'after', b.after_key),
       true, 'tidegate', b.requested_at
FROM tidegate.row_backfills b
JOIN tidegate.edge_table_lineages l ON l.id = b.lineage_id
JOIN tidegate.devices d ON d.id = l.device_id
ORDER BY l.id;
DROP TABLE tidegate.row_backfills;
