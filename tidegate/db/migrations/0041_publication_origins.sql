-- By each table's name on the device: the relations that it has ever been read from, as SCHEMA.NAME,
-- or `*` for a function. An erasure finds its copies by these. Names outlast a restore.
ALTER TABLE tidegate.publications ADD origins jsonb NOT NULL DEFAULT '{}';
