-- What the limits on outranked epochs, queued reviews, dead letters and the broker's queues need.

-- The lineage's rank when the epoch was outranked. It is 0 where that was not recorded.
ALTER TABLE tidegate.outranked_epochs ADD outranked_at_rank integer NOT NULL DEFAULT 0;

-- The id of the device whose batch opened the review. No foreign key: the review outlives it.
ALTER TABLE tidegate.schema_reviews ADD opened_by bigint;
CREATE INDEX ON tidegate.schema_reviews (opened_by) WHERE status = 'queued';

CREATE INDEX ON tidegate.dead_letters (source_id, device, last_seen_at, id);

-- The settings with which the source's queue at the broker can lose messages, and their fixes.
ALTER TABLE tidegate.source_states ADD queue_hazard text;
