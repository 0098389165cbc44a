-- Row events: their topics and schemas, and what waits to be published.

-- These two outlive a purged source, since Kafka still has records that refer to them.
CREATE TABLE tidegate.row_topics (
    topic             text PRIMARY KEY,
    source            text NOT NULL,
    source_table      text NOT NULL,
    -- The fields of the newest schema's rows, each with the column that fills it.
    fields            jsonb NOT NULL DEFAULT '[]',
    schema_id         integer NOT NULL DEFAULT 0,
    -- Why the relay last failed, and when it tries again. Both are NULL once it has succeeded.
    error             text,
    retry_at          timestamptz,
    oversized_events  bigint NOT NULL DEFAULT 0,
    last_oversized_at timestamptz,
    UNIQUE (source, source_table)
);
-- Kafka refuses a topic that differs from another only in these two characters.
CREATE UNIQUE INDEX ON tidegate.row_topics (translate(topic, '.', '_'));

CREATE TABLE tidegate.row_schemas (
    id      integer PRIMARY KEY,
    topic   text NOT NULL REFERENCES tidegate.row_topics ON DELETE CASCADE,
    version integer NOT NULL,
    text    text NOT NULL,
    UNIQUE (topic, version)
);

-- Apart from the outbox, so that no control or receipt waits behind rows.
CREATE TABLE tidegate.row_outbox (
    topic       text NOT NULL,
    id          bigint GENERATED ALWAYS AS IDENTITY,
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    event_count integer NOT NULL,
    byte_count  integer NOT NULL,
    batch      bytea NOT NULL,
    PRIMARY KEY (topic, id)
);

-- Lineages whose mirrored rows are being published. Their mirror writes wait until that is done.
CREATE TABLE tidegate.row_backfills (
    lineage_id   bigint PRIMARY KEY REFERENCES tidegate.edge_table_lineages ON DELETE CASCADE,
    requested_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    after_key    text NOT NULL DEFAULT '',
    due_at       timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON tidegate.row_backfills (due_at);

DO $$
BEGIN
    ALTER TABLE tidegate.row_outbox ALTER batch SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE tidegate.row_outbox ALTER batch SET STORAGE EXTERNAL;
END
$$;
