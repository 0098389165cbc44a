-- Gaps, duplicate identities, and what else a device reports to be wrong.
-- A constant default is kept in the catalog, so no table is rewritten.

-- The latest gaps, oldest first. One is open while its `acknowledged_at` is null.
ALTER TABLE tidegate.edge_table_lineages ADD gaps jsonb NOT NULL DEFAULT '[]';

ALTER TABLE tidegate.device_statuses
    ADD conditions        jsonb NOT NULL DEFAULT '[]',
    -- The agent processes that were heard lately, and whether two of them take turns.
    ADD identity          jsonb NOT NULL DEFAULT '{}',
    -- Whether a table that `tables` leaves out is one that the device no longer syncs.
    ADD lists_every_table boolean NOT NULL DEFAULT false;
