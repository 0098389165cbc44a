-- Sources, devices, lineages and everything that one ingest transaction touches.

CREATE TABLE tidegate.sources (
    id          integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        text NOT NULL UNIQUE CHECK (name ~ '^[A-Za-z0-9_-]{1,63}$'),
    policy      jsonb NOT NULL DEFAULT '{}',
    enabled     boolean NOT NULL DEFAULT true,
    -- The connector's MQTT client id. It is a secret: whoever knows it can end the session.
    client_id   text NOT NULL UNIQUE,
    created_at  timestamptz NOT NULL DEFAULT now(),
    deleted_at  timestamptz
);

CREATE TABLE tidegate.devices (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source_id     integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    name          text NOT NULL CHECK (name ~ '^[A-Za-z0-9_-]{1,63}$'),
    -- Both NULL for a device that the broker let in with an account that Tidegate did not make.
    username      text UNIQUE,
    password_hash text,
    created_at    timestamptz NOT NULL DEFAULT now(),
    revoked_at    timestamptz,
    deleted_at    timestamptz,
    UNIQUE (source_id, name)
);

-- The newest status of each device: its `tables`, as sent.
CREATE TABLE tidegate.device_statuses (
    device_id   bigint PRIMARY KEY REFERENCES tidegate.devices ON DELETE CASCADE,
    reported_at timestamptz NOT NULL,
    tables      jsonb NOT NULL
);

-- How far each source's records are processed. It commits with their rows, so a record that
-- Kafka hands out twice counts once, and the connector can tell what is still in flight.
CREATE TABLE tidegate.ingress_positions (
    source_id   integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    partition   integer NOT NULL,
    next_offset bigint NOT NULL DEFAULT 0,
    -- Kafka's append time of the newest of them, in ms. Offsets start again when Kafka loses its
    -- data, so a lower offset with a later time is a new record.
    appended_at bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (source_id, partition)
) WITH (fillfactor = 30);

CREATE TABLE tidegate.edge_table_lineages (
    id                   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source_id            integer NOT NULL,
    device_id            bigint NOT NULL REFERENCES tidegate.devices ON DELETE CASCADE,
    source_table         text NOT NULL,
    kind                 text NOT NULL CHECK (kind IN ('rows', 'telemetry')),
    ingress_partition    integer NOT NULL,
    -- Name of the hold to {since, reason}.
    holds                jsonb NOT NULL DEFAULT '{}',
    status               text GENERATED ALWAYS AS
                             (CASE WHEN holds = '{}' THEN 'active' ELSE 'paused' END) STORED,
    held_for_source      boolean NOT NULL DEFAULT false,
    bytes_since_pause    bigint NOT NULL DEFAULT 0,
    staged_batches       integer NOT NULL DEFAULT 0 CHECK (staged_batches >= 0),
    staged_rows          bigint NOT NULL DEFAULT 0 CHECK (staged_rows >= 0),
    staged_bytes         bigint NOT NULL DEFAULT 0 CHECK (staged_bytes >= 0),
    journal_epoch        text,
    epoch_rank           integer NOT NULL DEFAULT 0,
    server_watermark     bigint NOT NULL DEFAULT 0,
    floor_seq            bigint NOT NULL DEFAULT -1,
    chained              boolean NOT NULL DEFAULT false,
    keep_history         boolean NOT NULL DEFAULT false,
    snapshot_requested   boolean NOT NULL DEFAULT false,
    -- Pairs of a schema hash and the review of the columns last sent with it, oldest first.
    known_schemas        jsonb NOT NULL DEFAULT '[]',
    awaited_reviews      bigint[] NOT NULL DEFAULT '{}',
    mirror_tables        text[] NOT NULL DEFAULT '{}',
    materialization_failure_count integer NOT NULL DEFAULT 0,
    materialization_last_error    text,
    -- Why the last mirror write had to wait, when that was no failure: a lock, say.
    mirror_wait_reason   text,
    -- When replay may next take the lineage. Replay goes by this order, so they take turns.
    replay_at            timestamptz,
    state_version        bigint NOT NULL DEFAULT 0,
    last_batch_at        timestamptz,
    created_at           timestamptz NOT NULL DEFAULT now(),
    UNIQUE (device_id, source_table),
    CHECK (staged_batches > 0 OR (staged_rows = 0 AND staged_bytes = 0)),
    CHECK ((holds ? 'schema_review') = (awaited_reviews <> '{}'))
) WITH (fillfactor = 60);
-- The condition always holds. It keeps the index from lookups that name only its second column,
-- which Postgres would use it for while its statistics say that the table is empty.
CREATE INDEX ON tidegate.edge_table_lineages (source_id, source_table) WHERE source_id IS NOT NULL;
CREATE INDEX edge_table_lineages_behind ON tidegate.edge_table_lineages (source_id)
    WHERE staged_batches > 0 OR status = 'paused';

-- Epochs that a later one has outranked.
CREATE TABLE tidegate.outranked_epochs (
    lineage_id    bigint NOT NULL REFERENCES tidegate.edge_table_lineages ON DELETE CASCADE,
    journal_epoch text NOT NULL,
    PRIMARY KEY (lineage_id, journal_epoch)
);

CREATE TABLE tidegate.schema_reviews (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source_id      integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    source_table   text NOT NULL,
    fingerprint    text NOT NULL,
    schema         jsonb NOT NULL,
    classification text NOT NULL CHECK (classification IN
                       ('compatible_mapped', 'compatible_additive', 'ambiguous', 'breaking')),
    status         text NOT NULL DEFAULT 'queued' CHECK (status IN ('queued', 'approved', 'rejected')),
    action_version integer NOT NULL DEFAULT 1,
    mapping        jsonb CHECK ((mapping IS NOT NULL) = (status = 'approved')),
    created_at     timestamptz NOT NULL DEFAULT now(),
    decided_at     timestamptz,
    decided_by     text,
    reason         text,
    UNIQUE (source_id, fingerprint)
);
CREATE INDEX ON tidegate.schema_reviews (source_id, source_table);

-- The tables in a source's Postgres schema that are Tidegate's, and what each mirrors.
CREATE TABLE tidegate.mirror_tables (
    source_id    integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    name         text NOT NULL,
    source_table text NOT NULL,
    kind         text NOT NULL CHECK (kind IN ('rows', 'telemetry')),
    PRIMARY KEY (source_id, name)
);

CREATE TABLE tidegate.staged_batches (
    id         bigint GENERATED ALWAYS AS IDENTITY,
    lineage_id bigint NOT NULL REFERENCES tidegate.edge_table_lineages ON DELETE CASCADE,
    -- No foreign key: its check would make ingest wait for an approval in progress.
    review_id  bigint NOT NULL,
    epoch_rank integer NOT NULL,
    late       boolean NOT NULL,
    -- Which of the payload's rows were new. NULL when all were.
    fresh      integer[],
    row_count  integer NOT NULL,
    byte_count integer NOT NULL,
    staged_at  timestamptz NOT NULL DEFAULT now(),
    payload    bytea NOT NULL,
    PRIMARY KEY (lineage_id, id)
);
-- Partial for the same reason as the lineages' index by source.
CREATE INDEX ON tidegate.staged_batches (review_id, id) WHERE review_id IS NOT NULL;

-- What unchained devices have sent, to tell a repeat from a batch that is only late.
CREATE TABLE tidegate.batch_ledger (
    lineage_id  bigint NOT NULL,
    epoch_rank  integer NOT NULL,
    batch_id    uuid NOT NULL,
    first_seq   bigint NOT NULL,
    last_seq    bigint NOT NULL,
    marks       bytea NOT NULL,
    accepted_at timestamptz NOT NULL DEFAULT now()
);
ALTER TABLE tidegate.batch_ledger ALTER marks SET STORAGE EXTERNAL;
CREATE INDEX ON tidegate.batch_ledger (lineage_id, epoch_rank, last_seq);
CREATE INDEX ON tidegate.batch_ledger (accepted_at);

-- What unchained devices have deleted, so that a late change does not bring it back.
CREATE TABLE tidegate.tombstones (
    lineage_id bigint NOT NULL,
    key        text COLLATE "C" NOT NULL,
    epoch_rank integer NOT NULL,
    commit_seq bigint NOT NULL,
    deleted_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (lineage_id, key)
);
CREATE INDEX ON tidegate.tombstones (deleted_at);

-- Controls name a device's table rather than a lineage: the resume sent on deleting a lineage
-- outlives it.
CREATE TABLE tidegate.edge_pending_controls (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    control_id       uuid NOT NULL UNIQUE,
    device_id        bigint NOT NULL REFERENCES tidegate.devices ON DELETE CASCADE,
    source_table     text NOT NULL,
    lineage_id       bigint NOT NULL,
    control_kind     text NOT NULL CHECK (control_kind IN ('pause_lineage', 'resume_lineage')),
    server_watermark bigint NOT NULL,
    reason           text,
    journal_epoch    text,
    state_version    bigint NOT NULL,
    attempts         integer NOT NULL DEFAULT 1,
    created_at       timestamptz NOT NULL DEFAULT now(),
    resend_at        timestamptz NOT NULL,
    closed_at        timestamptz,
    outcome          text CHECK (outcome IN ('acknowledged', 'superseded')),
    CHECK ((closed_at IS NULL) = (outcome IS NULL))
);
CREATE UNIQUE INDEX edge_pending_controls_one_open
    ON tidegate.edge_pending_controls (device_id, source_table) WHERE closed_at IS NULL;
CREATE INDEX ON tidegate.edge_pending_controls (device_id, source_table, id);
CREATE INDEX ON tidegate.edge_pending_controls (closed_at) WHERE closed_at IS NOT NULL;

-- One row holds all that one transaction has to say, until the relay has put it on Kafka.
CREATE TABLE tidegate.outbox (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    parcel     bytea NOT NULL
);

-- Events that are on Kafka. One relay at a time appends, so `position` order is commit order.
CREATE TABLE tidegate.events (
    position    bigint PRIMARY KEY,
    type        text NOT NULL,
    source      text NOT NULL,
    device      text,
    source_table text NOT NULL,
    occurred_at timestamptz NOT NULL,
    data        json NOT NULL
);
CREATE INDEX ON tidegate.events (source, device, position);
-- Nearly all events are of this one type, and would hide the others from a search.
CREATE INDEX events_of_note ON tidegate.events (position)
    WHERE type <> 'integration.edge_export_segment.materialized.v1';

CREATE TABLE tidegate.dead_letters (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source_id         integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    device            text NOT NULL,
    source_table      text,
    channel           text NOT NULL,
    ingress_partition integer NOT NULL,
    code              text NOT NULL,
    detail            text NOT NULL,
    digest            bytea NOT NULL,
    count             bigint NOT NULL DEFAULT 1,
    first_seen_at     timestamptz NOT NULL DEFAULT now(),
    last_seen_at      timestamptz NOT NULL DEFAULT now(),
    -- The size as published. The payload is shorter if it was cut, and NULL if it will be resent.
    size              bigint NOT NULL,
    payload           bytea,
    UNIQUE (source_id, digest)
);
CREATE INDEX ON tidegate.dead_letters (source_id, id);
CREATE INDEX ON tidegate.dead_letters (last_seen_at);

CREATE TABLE tidegate.schema_observations (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id    bigint NOT NULL REFERENCES tidegate.devices ON DELETE CASCADE,
    source_table text NOT NULL,
    schema_hash  text NOT NULL,
    observed_at  timestamptz NOT NULL,
    received_at  timestamptz NOT NULL DEFAULT now(),
    UNIQUE (device_id, source_table, schema_hash)
);

-- Answers on sync/verify/response, kept briefly for whichever API process asked.
CREATE TABLE tidegate.device_replies (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id   bigint NOT NULL REFERENCES tidegate.devices ON DELETE CASCADE,
    request_id  text NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now(),
    payload     bytea NOT NULL
);
CREATE INDEX ON tidegate.device_replies (device_id, request_id);

-- One row per source, ten seconds and metric.
CREATE TABLE tidegate.source_metrics (
    source_id integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    bucket    timestamptz NOT NULL,
    name      text NOT NULL,
    value     double precision NOT NULL,
    PRIMARY KEY (source_id, bucket, name)
) WITH (fillfactor = 70);

-- The last sign of life of each running worker and connector.
CREATE TABLE tidegate.heartbeats (
    role     text NOT NULL,
    instance text NOT NULL,
    seen_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (role, instance)
);

-- Who changed what.
CREATE TABLE tidegate.audit_log (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at       timestamptz NOT NULL DEFAULT now(),
    actor    text NOT NULL,
    action   text NOT NULL,
    source   text,
    subject  text NOT NULL,
    detail   jsonb NOT NULL DEFAULT '{}'
);

-- The default compression would cost more than all the rest of staging a batch.
DO $$
BEGIN
    ALTER TABLE tidegate.staged_batches ALTER payload SET COMPRESSION lz4;
    ALTER TABLE tidegate.outbox ALTER parcel SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE tidegate.staged_batches ALTER payload SET STORAGE EXTERNAL;
    ALTER TABLE tidegate.outbox ALTER parcel SET STORAGE EXTERNAL;
END
$$;
