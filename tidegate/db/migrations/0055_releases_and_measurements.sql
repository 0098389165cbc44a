-- The latest holds that were released while another stayed. No event tells of those.
ALTER TABLE tidegate.edge_table_lineages ADD COLUMN released_holds jsonb NOT NULL DEFAULT '[]';

-- The minutes in which a source's queue was measured. The metrics keep no zeros, so only this tells
-- an empty queue from an unknown one.
CREATE TABLE tidegate.measured_minutes (
    source_id     integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    minute        timestamptz NOT NULL,
    -- Without a connector, the bytes in flight are unknown.
    has_connector boolean NOT NULL,
    PRIMARY KEY (source_id, minute, has_connector)
);
