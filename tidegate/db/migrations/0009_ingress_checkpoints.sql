-- What a failover needs, and what logical replication needs.

-- Where workers start to read each partition of the ingress topic: every record below the offset
-- has been handled in this database. Kafka's own committed offsets do not go back with a failover
-- or a restore, and these do. Unlike a source's position, a checkpoint moves on while a source is
-- idle, and past the records of a source that is gone.
CREATE TABLE tidegate.ingress_checkpoints (
    partition   integer PRIMARY KEY,
    -- Offsets start again in a topic with another id.
    topic_id    text NOT NULL,
    next_offset bigint NOT NULL
) WITH (fillfactor = 30);

-- A published table with no primary key refuses every DELETE unless it has this.
ALTER TABLE tidegate.batch_ledger REPLICA IDENTITY FULL;
