-- What a retention needs in order to destroy no row on a guess.

-- The `commit_seq` at which the epoch's snapshot ended. NULL while it is under way.
ALTER TABLE tidegate.edge_table_lineages ADD snapshot_end_seq bigint DEFAULT 0;

-- Rows that arrived live with an old time. Their retention runs from their arrival.
CREATE TABLE tidegate.late_rows (
    lineage_id bigint NOT NULL REFERENCES tidegate.edge_table_lineages
               ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    key        text COLLATE "C" NOT NULL,
    kept_until timestamptz NOT NULL,
    PRIMARY KEY (lineage_id, key)
);
CREATE INDEX ON tidegate.late_rows (kept_until);

-- How many rows the last pass kept, because their value is no plausible time.
ALTER TABLE tidegate.mirror_tables ADD unreadable_rows bigint NOT NULL DEFAULT 0;

-- `partitioning` becomes {column, interval, reading}.
UPDATE tidegate.mirror_tables
SET partitioning = partitioning - 'ticks_per_second' || jsonb_build_object(
    'reading', CASE partitioning ->> 'ticks_per_second'
        WHEN '1' THEN 'unix_seconds' WHEN '1000' THEN 'unix_milliseconds'
        WHEN '1000000' THEN 'unix_microseconds' WHEN '1000000000' THEN 'unix_nanoseconds'
        ELSE 'iso8601' END)
WHERE jsonb_typeof(partitioning) = 'object';
