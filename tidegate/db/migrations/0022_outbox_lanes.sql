-- One outbox for all that goes to Kafka, with a lane for each topic.

-- The entries that are here already get the empty topic. The relay sorts those into their lanes.
ALTER TABLE tidegate.outbox
    ADD topic text NOT NULL DEFAULT '',
    ADD message_count integer NOT NULL DEFAULT 1,
    ALTER created_at SET DEFAULT clock_timestamp(),
    DROP CONSTRAINT outbox_pkey,
    ADD PRIMARY KEY (topic, id);

INSERT INTO tidegate.outbox (topic, created_at, message_count, parcel)
SELECT topic, created_at, event_count, batch FROM tidegate.row_outbox ORDER BY id;
DROP TABLE tidegate.row_outbox;

-- A lane has a row here once it has been in trouble.
CREATE TABLE tidegate.outbox_lanes (
    topic           text PRIMARY KEY,
    -- Why the relay last failed, and when it tries again. Both are NULL once it has succeeded.
    error           text,
    retry_at        timestamptz,
    -- The events that were dropped at the lane's bound, and so never reached the topic.
    dropped_events  bigint NOT NULL DEFAULT 0,
    last_dropped_at timestamptz
);
ALTER TABLE tidegate.row_topics DROP error, DROP retry_at;
