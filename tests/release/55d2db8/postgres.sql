-- PostgreSQL database dump
-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA test_35878e6675;


CREATE SCHEMA test_a8805e4aa3;


CREATE SCHEMA tidegate;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE test_35878e6675.log (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_35878e6675.notes (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_35878e6675.parts (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL,
    CONSTRAINT few CHECK ((id <= 10))
);


CREATE TABLE test_35878e6675.readings (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    taken timestamp without time zone,
    celsius double precision,
    count bigint,
    label text,
    raw bytea,
    _exact jsonb,
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_35878e6675.sites (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_a8805e4aa3.counters (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    n bigint,
    _exact jsonb,
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_a8805e4aa3.samples (
    _device text NOT NULL COLLATE pg_catalog."C",
    _ts timestamp with time zone NOT NULL,
    _row_id text,
    volts double precision,
    _exact jsonb,
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE tidegate.api_tokens (
    id bigint NOT NULL,
    name text NOT NULL,
    secret_hash bytea NOT NULL,
    scope text NOT NULL,
    source_id integer,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone,
    CONSTRAINT api_tokens_scope_check CHECK ((scope = ANY (ARRAY['read'::text, 'manage'::text])))
);


ALTER TABLE tidegate.api_tokens ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.api_tokens_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.audit_log (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    source text,
    subject text NOT NULL,
    detail jsonb DEFAULT '{}'::jsonb NOT NULL
);


ALTER TABLE tidegate.audit_log ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.audit_log_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.batch_ledger (
    lineage_id bigint NOT NULL,
    epoch_rank integer NOT NULL,
    batch_id uuid NOT NULL,
    first_seq bigint NOT NULL,
    last_seq bigint NOT NULL,
    marks bytea NOT NULL,
    accepted_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ONLY tidegate.batch_ledger ALTER COLUMN marks SET STORAGE EXTERNAL;


CREATE TABLE tidegate.chores (
    name text NOT NULL,
    taken_at timestamp with time zone NOT NULL
)
WITH (fillfactor='30');


CREATE TABLE tidegate.dead_letters (
    id bigint NOT NULL,
    source_id integer NOT NULL,
    device text NOT NULL,
    source_table text,
    channel text NOT NULL,
    ingress_partition integer NOT NULL,
    code text NOT NULL,
    detail text NOT NULL,
    digest bytea NOT NULL,
    count bigint DEFAULT 1 NOT NULL,
    first_seen_at timestamp with time zone DEFAULT now() NOT NULL,
    last_seen_at timestamp with time zone DEFAULT now() NOT NULL,
    size bigint NOT NULL,
    payload bytea
);


ALTER TABLE tidegate.dead_letters ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.dead_letters_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.device_replies (
    id bigint NOT NULL,
    device_id bigint NOT NULL,
    request_id text NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    payload bytea NOT NULL
);


ALTER TABLE tidegate.device_replies ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.device_replies_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.device_statuses (
    device_id bigint NOT NULL,
    reported_at timestamp with time zone NOT NULL,
    tables jsonb NOT NULL
);


CREATE TABLE tidegate.devices (
    id bigint NOT NULL,
    source_id integer NOT NULL,
    name text NOT NULL,
    username text,
    password_hash text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone,
    deleted_at timestamp with time zone,
    CONSTRAINT devices_name_check CHECK ((name ~ '^[A-Za-z0-9_-]{1,63}$'::text))
);


ALTER TABLE tidegate.devices ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.devices_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.edge_pending_controls (
    id bigint NOT NULL,
    control_id uuid NOT NULL,
    device_id bigint NOT NULL,
    source_table text NOT NULL,
    lineage_id bigint NOT NULL,
    control_kind text NOT NULL,
    server_watermark bigint NOT NULL,
    reason text,
    journal_epoch text,
    state_version bigint NOT NULL,
    attempts integer DEFAULT 1 NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    resend_at timestamp with time zone NOT NULL,
    closed_at timestamp with time zone,
    outcome text,
    CONSTRAINT edge_pending_controls_check CHECK (((closed_at IS NULL) = (outcome IS NULL))),
    CONSTRAINT edge_pending_controls_control_kind_check CHECK ((control_kind = ANY (ARRAY['pause_lineage'::text, 'resume_lineage'::text]))),
    CONSTRAINT edge_pending_controls_outcome_check CHECK ((outcome = ANY (ARRAY['acknowledged'::text, 'superseded'::text])))
);


ALTER TABLE tidegate.edge_pending_controls ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.edge_pending_controls_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.edge_table_lineages (
    id bigint NOT NULL,
    source_id integer NOT NULL,
    device_id bigint NOT NULL,
    source_table text NOT NULL,
    kind text NOT NULL,
    ingress_partition integer NOT NULL,
    holds jsonb DEFAULT '{}'::jsonb NOT NULL,
    status text GENERATED ALWAYS AS (
CASE
    WHEN (holds = '{}'::jsonb) THEN 'active'::text
    ELSE 'paused'::text
END) STORED,
    held_for_source boolean DEFAULT false NOT NULL,
    bytes_since_pause bigint DEFAULT 0 NOT NULL,
    staged_batches integer DEFAULT 0 NOT NULL,
    staged_rows bigint DEFAULT 0 NOT NULL,
    staged_bytes bigint DEFAULT 0 NOT NULL,
    journal_epoch text,
    epoch_rank integer DEFAULT 0 NOT NULL,
    server_watermark bigint DEFAULT 0 NOT NULL,
    floor_seq bigint DEFAULT '-1'::integer NOT NULL,
    chained boolean DEFAULT false NOT NULL,
    keep_history boolean DEFAULT false NOT NULL,
    snapshot_requested boolean DEFAULT false NOT NULL,
    known_schemas jsonb DEFAULT '[]'::jsonb NOT NULL,
    awaited_reviews bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    mirror_tables text[] DEFAULT '{}'::text[] NOT NULL,
    materialization_failure_count integer DEFAULT 0 NOT NULL,
    materialization_last_error text,
    mirror_wait_reason text,
    replay_at timestamp with time zone,
    state_version bigint DEFAULT 0 NOT NULL,
    last_batch_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT edge_table_lineages_check CHECK (((staged_batches > 0) OR ((staged_rows = 0) AND (staged_bytes = 0)))),
    CONSTRAINT edge_table_lineages_check1 CHECK (((holds ? 'schema_review'::text) = (awaited_reviews <> '{}'::bigint[]))),
    CONSTRAINT edge_table_lineages_kind_check CHECK ((kind = ANY (ARRAY['rows'::text, 'telemetry'::text]))),
    CONSTRAINT edge_table_lineages_staged_batches_check CHECK ((staged_batches >= 0)),
    CONSTRAINT edge_table_lineages_staged_bytes_check CHECK ((staged_bytes >= 0)),
    CONSTRAINT edge_table_lineages_staged_rows_check CHECK ((staged_rows >= 0))
)
WITH (fillfactor='60');


ALTER TABLE tidegate.edge_table_lineages ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.edge_table_lineages_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.events (
    "position" bigint NOT NULL,
    type text NOT NULL,
    source text NOT NULL,
    device text,
    source_table text NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    data json NOT NULL
);


CREATE TABLE tidegate.heartbeats (
    role text NOT NULL,
    instance text NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);


CREATE TABLE tidegate.ingress_positions (
    source_id integer NOT NULL,
    partition integer NOT NULL,
    next_offset bigint DEFAULT 0 NOT NULL,
    appended_at bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='30');


CREATE TABLE tidegate.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);


CREATE TABLE tidegate.mirror_tables (
    source_id integer NOT NULL,
    name text NOT NULL,
    source_table text NOT NULL,
    kind text NOT NULL,
    CONSTRAINT mirror_tables_kind_check CHECK ((kind = ANY (ARRAY['rows'::text, 'telemetry'::text])))
);


CREATE TABLE tidegate.outbox (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    parcel bytea NOT NULL
);
ALTER TABLE ONLY tidegate.outbox ALTER COLUMN parcel SET COMPRESSION lz4;


ALTER TABLE tidegate.outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.outranked_epochs (
    lineage_id bigint NOT NULL,
    journal_epoch text NOT NULL
);


CREATE TABLE tidegate.schema_observations (
    id bigint NOT NULL,
    device_id bigint NOT NULL,
    source_table text NOT NULL,
    schema_hash text NOT NULL,
    observed_at timestamp with time zone NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL
);


ALTER TABLE tidegate.schema_observations ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.schema_observations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.schema_reviews (
    id bigint NOT NULL,
    source_id integer NOT NULL,
    source_table text NOT NULL,
    fingerprint text NOT NULL,
    schema jsonb NOT NULL,
    classification text NOT NULL,
    status text DEFAULT 'queued'::text NOT NULL,
    action_version integer DEFAULT 1 NOT NULL,
    mapping jsonb,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    decided_at timestamp with time zone,
    decided_by text,
    reason text,
    CONSTRAINT schema_reviews_check CHECK (((mapping IS NOT NULL) = (status = 'approved'::text))),
    CONSTRAINT schema_reviews_classification_check CHECK ((classification = ANY (ARRAY['compatible_mapped'::text, 'compatible_additive'::text, 'ambiguous'::text, 'breaking'::text]))),
    CONSTRAINT schema_reviews_status_check CHECK ((status = ANY (ARRAY['queued'::text, 'approved'::text, 'rejected'::text])))
);


ALTER TABLE tidegate.schema_reviews ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.schema_reviews_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.source_leases (
    source_id integer NOT NULL,
    owner text NOT NULL,
    term bigint DEFAULT 1 NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (fillfactor='30');


CREATE TABLE tidegate.source_metrics (
    source_id integer NOT NULL,
    bucket timestamp with time zone NOT NULL,
    name text NOT NULL,
    value double precision NOT NULL
)
WITH (fillfactor='70');


CREATE TABLE tidegate.source_states (
    source_id integer NOT NULL,
    in_flight_bytes bigint DEFAULT 0 NOT NULL,
    halted_since timestamp with time zone,
    queue_bytes bigint,
    queue_messages bigint,
    overflows bigint DEFAULT 0 NOT NULL,
    last_overflow_at timestamp with time zone
)
WITH (fillfactor='30');


CREATE TABLE tidegate.sources (
    id integer NOT NULL,
    name text NOT NULL,
    policy jsonb DEFAULT '{}'::jsonb NOT NULL,
    enabled boolean DEFAULT true NOT NULL,
    client_id text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    deleted_at timestamp with time zone,
    CONSTRAINT sources_name_check CHECK ((name ~ '^[A-Za-z0-9_-]{1,63}$'::text))
);


ALTER TABLE tidegate.sources ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.sources_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.staged_batches (
    id bigint NOT NULL,
    lineage_id bigint NOT NULL,
    review_id bigint NOT NULL,
    epoch_rank integer NOT NULL,
    late boolean NOT NULL,
    fresh integer[],
    row_count integer NOT NULL,
    byte_count integer NOT NULL,
    staged_at timestamp with time zone DEFAULT now() NOT NULL,
    payload bytea NOT NULL
);
ALTER TABLE ONLY tidegate.staged_batches ALTER COLUMN payload SET COMPRESSION lz4;


ALTER TABLE tidegate.staged_batches ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.staged_batches_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.tombstones (
    lineage_id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    epoch_rank integer NOT NULL,
    commit_seq bigint NOT NULL,
    deleted_at timestamp with time zone DEFAULT now() NOT NULL
);


INSERT INTO test_35878e6675.log VALUES
	('gateway', 1, '#1', NULL, '{"$rowid":1}', 1, 1, 4),
	('gateway', 2, '#2', NULL, '{"$rowid":2}', 1, 2, 4),
	('gateway', 3, '#3', NULL, '{"$rowid":3}', 1, 3, 4),
	('gateway', 4, '#4', NULL, '{"$rowid":4}', 1, 4, 4),
	('gateway', 5, '#5', NULL, '{"$rowid":5}', 1, 5, 4),
	('gateway', 6, '#6', NULL, '{"$rowid":6}', 1, 6, 4),
	('gateway', 7, '#7', NULL, '{"$rowid":7}', 1, 7, 4),
	('gateway', 8, '#8', NULL, '{"$rowid":8}', 1, 8, 4),
	('gateway', 9, '#9', NULL, '{"$rowid":9}', 1, 9, 4),
	('gateway', 10, '#10', NULL, '{"$rowid":10}', 1, 10, 4);


INSERT INTO test_35878e6675.notes VALUES
	('gateway', 1, '#1', NULL, '{"id":1,"label":"#1"}', 1, 1, 5),
	('gateway', 10, '#10', NULL, '{"id":10,"label":"#10"}', 1, 2, 5),
	('gateway', 2, '#2', NULL, '{"id":2,"label":"#2"}', 1, 3, 5),
	('gateway', 3, '#3', NULL, '{"id":3,"label":"#3"}', 1, 4, 5),
	('gateway', 4, '#4', NULL, '{"id":4,"label":"#4"}', 1, 5, 5),
	('gateway', 5, '#5', NULL, '{"id":5,"label":"#5"}', 1, 6, 5),
	('gateway', 6, '#6', NULL, '{"id":6,"label":"#6"}', 1, 7, 5),
	('gateway', 7, '#7', NULL, '{"id":7,"label":"#7"}', 1, 8, 5),
	('gateway', 8, '#8', NULL, '{"id":8,"label":"#8"}', 1, 9, 5),
	('gateway', 9, '#9', NULL, '{"id":9,"label":"#9"}', 1, 10, 5);


INSERT INTO test_35878e6675.parts VALUES
	('gateway', 1, '#1', NULL, '{"id":1}', 1, 1, 7),
	('gateway', 2, '#2', NULL, '{"id":2}', 1, 2, 7),
	('gateway', 3, '#3', NULL, '{"id":3}', 1, 3, 7),
	('gateway', 4, '#4', NULL, '{"id":4}', 1, 4, 7),
	('gateway', 5, '#5', NULL, '{"id":5}', 1, 5, 7),
	('gateway', 6, '#6', NULL, '{"id":6}', 1, 6, 7),
	('gateway', 7, '#7', NULL, '{"id":7}', 1, 7, 7),
	('gateway', 8, '#8', NULL, '{"id":8}', 1, 8, 7),
	('gateway', 9, '#9', NULL, '{"id":9}', 1, 9, 7),
	('gateway', 10, '#10', NULL, '{"id":10}', 1, 10, 7);


INSERT INTO test_35878e6675.readings VALUES
	('gateway', 3, '2020-01-01 12:00:00', 21, 0, 'it''s', '\x726177', NULL, '{"id":3}', 1, 3, 8),
	('gateway', 4, '2020-01-01 12:00:05', 5e-324, NULL, '007', NULL, '{"count": "n/a"}', '{"id":4}', 1, 4, 8),
	('gateway', 5, '2020-02-29 23:59:59', 0.30000000000000004, 9223372036854775807, 'Zoë said "潮" \ 🌊
', '\x00ff', NULL, '{"id":5}', 1, 5, 8),
	('gateway', 6, '1999-12-31 00:00:00', -1e+300, -9223372036854775808, '', '\x', NULL, '{"id":6}', 1, 6, 8),
	('gateway', 7, NULL, NULL, NULL, NULL, NULL, NULL, '{"id":7}', 1, 7, 8),
	('gateway', 8, '2020-01-01 12:00:00', 21, 0, 'it''s', '\x726177', NULL, '{"id":8}', 1, 8, 8),
	('gateway', 9, '2020-01-01 12:00:05', 5e-324, NULL, '007', NULL, '{"count": "n/a"}', '{"id":9}', 1, 9, 8),
	('gateway', 10, '2020-02-29 23:59:59', 0.30000000000000004, 9223372036854775807, 'Zoë said "潮" \ 🌊
', '\x00ff', NULL, '{"id":10}', 1, 10, 8),
	('gateway', 2, NULL, NULL, NULL, 'changed 2', NULL, NULL, '{"id":2}', 1, 12, 8),
	('gateway', 11, '1999-12-31 00:00:00', -1e+300, -9223372036854775808, '', '\x', NULL, '{"id":11}', 1, 13, 8),
	('gateway', 12, NULL, NULL, NULL, NULL, NULL, NULL, '{"id":12}', 1, 14, 8),
	('gateway', 13, '2020-01-01 12:00:00', 21, 0, 'it''s', '\x726177', NULL, '{"id":13}', 1, 15, 8),
	('gateway', 14, '2020-01-01 12:00:05', 5e-324, NULL, '007', NULL, '{"count": "n/a"}', '{"id":14}', 1, 16, 8),
	('gateway', 15, '2020-02-29 23:59:59', 0.30000000000000004, 9223372036854775807, 'Zoë said "潮" \ 🌊
', '\x00ff', NULL, '{"id":15}', 1, 17, 8);


INSERT INTO test_35878e6675.sites VALUES
	('gateway', 1, '#1', NULL, '{"id":1}', 1, 1, 9),
	('gateway', 2, '#2', NULL, '{"id":2}', 1, 2, 9),
	('gateway', 3, '#3', NULL, '{"id":3}', 1, 3, 9),
	('gateway', 4, '#4', NULL, '{"id":4}', 1, 4, 9),
	('gateway', 5, '#5', NULL, '{"id":5}', 1, 5, 9),
	('gateway', 6, '#6', NULL, '{"id":6}', 1, 6, 9),
	('gateway', 7, '#7', NULL, '{"id":7}', 1, 7, 9),
	('gateway', 8, '#8', NULL, '{"id":8}', 1, 8, 9),
	('gateway', 9, '#9', NULL, '{"id":9}', 1, 9, 9),
	('gateway', 10, '#10', NULL, '{"id":10}', 1, 10, 9);


INSERT INTO test_a8805e4aa3.counters VALUES
	('meter', 1, 1, NULL, '{"id":1}', 1, 1, 1),
	('meter', 3, 30, NULL, '{"id":3}', 1, 7, 1);


INSERT INTO test_a8805e4aa3.samples VALUES
	('meter', '2020-01-01 00:00:00+00', NULL, 230.5, NULL, '{"sample":"0000000000000000001/01a2ae2d-d6d5-7f57-b96d-ecd67bc24829/0000"}', 1, 1, 2);


INSERT INTO tidegate.api_tokens OVERRIDING SYSTEM VALUE VALUES
	(1, 'up', '\x142ad46e4cab85a27ee58b94908bba7a918374cd8d7c09246d616b06f0e53f6d', 'manage', NULL, '2026-12-25 17:09:22.615553+00', NULL);


INSERT INTO tidegate.audit_log OVERRIDING SYSTEM VALUE VALUES
	(1, '2026-12-25 17:09:29.132848+00', 'up#1', 'source.create', 'test_35878e6675', 'test_35878e6675', '{"policy": {"tables": {"orders": {"max_pending_rows_per_lineage": 9}}}}'),
	(2, '2026-12-25 17:09:29.25291+00', 'up#1', 'source.create', 'test_a8805e4aa3', 'test_a8805e4aa3', '{"policy": {}}'),
	(3, '2026-12-25 17:09:29.289663+00', 'up#1', 'device.create', 'test_a8805e4aa3', 'meter', '{}'),
	(4, '2026-12-25 17:09:29.359372+00', 'up#1', 'device.create', 'test_35878e6675', 'gateway', '{}'),
	(5, '2026-12-25 17:09:29.662556+00', 'up#1', 'review.approve', 'test_a8805e4aa3', '1', '{"mirror_table": "counters", "source_table": "counters"}'),
	(6, '2026-12-25 17:09:29.800145+00', 'up#1', 'review.approve', 'test_a8805e4aa3', '2', '{"mirror_table": "samples", "source_table": "samples"}'),
	(7, '2026-12-25 17:09:30.03449+00', 'up#1', 'policy.change', 'test_a8805e4aa3', 'test_a8805e4aa3', '{"tables": {"to": {"bulk": {"resume_threshold_percent": null, "max_pending_rows_per_lineage": 5, "max_pending_bytes_per_lineage": null}}, "from": {}}, "in_flight_bytes": {"to": 3000, "from": 10000000}, "incoming_queue_bytes": {"to": 3000, "from": 50000000}}'),
	(8, '2026-12-25 17:09:30.721903+00', 'up#1', 'policy.change', 'test_a8805e4aa3', 'test_a8805e4aa3', '{"in_flight_bytes": {"to": 10000000, "from": 3000}, "incoming_queue_bytes": {"to": 50000000, "from": 3000}}'),
	(9, '2026-12-25 17:09:30.793001+00', 'up#1', 'review.approve', 'test_35878e6675', '8', '{"mirror_table": "readings", "source_table": "readings"}'),
	(10, '2026-12-25 17:09:30.89893+00', 'up#1', 'review.approve', 'test_35878e6675', '7', '{"mirror_table": "parts", "source_table": "parts"}'),
	(11, '2026-12-25 17:09:30.985618+00', 'up#1', 'review.approve', 'test_35878e6675', '5', '{"mirror_table": "notes", "source_table": "notes"}'),
	(12, '2026-12-25 17:09:31.0764+00', 'up#1', 'review.approve', 'test_35878e6675', '4', '{"mirror_table": "log", "source_table": "log"}'),
	(13, '2026-12-25 17:09:31.160187+00', 'up#1', 'review.approve', 'test_35878e6675', '9', '{"mirror_table": "sites", "source_table": "sites"}'),
	(14, '2026-12-25 17:09:35.487128+00', 'up#1', 'lineage.pause', 'test_35878e6675', 'gateway/notes', '{"reason": "audit"}'),
	(15, '2026-12-25 17:09:37.727579+00', 'up#1', 'lineage.pause', 'test_35878e6675', 'gateway/log', '{"reason": "audit"}');


INSERT INTO tidegate.batch_ledger VALUES
	(1, 1, '01a2ae2d-d6ce-7ee3-84cd-2aea2949081c', 1, 3, '\x0100000000000000c5f85d4400000000020000000000000006ab706f000000000300000000000000479a6b7600000000', '2026-12-25 17:09:29.529706+00'),
	(2, 1, '01a2ae2d-d6d5-7f57-b96d-ecd67bc24829', 1, 1, '\x', '2026-12-25 17:09:29.529706+00'),
	(1, 1, '01a2ae2d-d8f8-777a-b5dc-73d78cf3a7d3', 7, 8, '\x0700000000000000479a6b7600000000080000000000000006ab706f00000000', '2026-12-25 17:09:30.029378+00'),
	(3, 1, '01a2ae2d-d953-7863-8e24-abc117910345', 1, 10, '\x010000000000000084c9465d000000000200000000000000c5f85d4400000000030000000000000006ab706f000000000400000000000000479a6b76000000000500000000000000800c2a39000000000600000000000000c13d3120000000000700000000000000026e1c0b000000000800000000000000435f07120000000009000000000000008c439f95000000000a00000000000000cd72848c00000000', '2026-12-25 17:09:30.084307+00'),
	(3, 1, '01a2ae2d-d9d3-7ae7-8d10-ae89cc50e72c', 11, 20, '\x0b0000000000000083b82b52000000000c00000000000000c289304b000000000d0000000000000001da1d60000000000e0000000000000040eb0679000000000f00000000000000877d4736000000001000000000000000c64c5c2f000000001100000000000000051f7104000000001200000000000000442e6a1d0000000013000000000000008b32f29a000000001400000000000000ca03e98300000000', '2026-12-25 17:09:30.261114+00'),
	(3, 1, '01a2ae2d-dadb-7a22-b10f-10a199a72b48', 21, 30, '\x1500000000000000da066d500000000016000000000000009b37764900000000170000000000000058645b620000000018000000000000001955407b000000001900000000000000dec30134000000001a000000000000009ff21a2d000000001b000000000000005ca13706000000001c000000000000001d902c1f000000001d00000000000000d28cb498000000001e0000000000000093bdaf8100000000', '2026-12-25 17:09:30.474731+00'),
	(3, 1, '01a2ae2d-db12-736b-8809-b2c5bade84ce', 31, 40, '\x1f00000000000000ed6caf51000000002000000000000000ac5db4480000000021000000000000006f0e99630000000022000000000000002e3f827a000000002300000000000000e9a9c335000000002400000000000000a898d82c0000000025000000000000006bcbf5070000000026000000000000002afaee1e000000002700000000000000e5e67699000000002800000000000000a4d76d8000000000', '2026-12-25 17:09:30.529803+00'),
	(3, 1, '01a2ae2d-db49-73d6-8726-09152021cdc0', 41, 50, '\x2900000000000000687ae054000000002a00000000000000294bfb4d000000002b00000000000000ea18d666000000002c00000000000000ab29cd7f000000002d000000000000006cbf8c30000000002e000000000000002d8e9729000000002f00000000000000eeddba02000000003000000000000000afeca11b00000000310000000000000060f0399c00000000320000000000000021c1228500000000', '2026-12-25 17:09:30.584094+00'),
	(3, 1, '01a2ae2d-db73-718e-81d2-54da4ce0fca6', 51, 60, '\x33000000000000005f1022550000000034000000000000001e21394c000000003500000000000000dd7214670000000036000000000000009c430f7e0000000037000000000000005bd54e310000000038000000000000001ae45528000000003900000000000000d9b77803000000003a000000000000009886631a000000003b00000000000000579afb9d000000003c0000000000000016abe08400000000', '2026-12-25 17:09:30.623832+00');


INSERT INTO tidegate.chores VALUES
	('forget', '2026-12-25 17:09:24.98914+00'),
	('repair', '2026-12-25 17:09:29.987494+00'),
	('inspect', '2026-12-25 17:09:33.029725+00'),
	('retention', '2026-12-25 17:09:34.272199+00'),
	('measure', '2026-12-25 17:09:36.046705+00');


INSERT INTO tidegate.dead_letters OVERRIDING SYSTEM VALUE VALUES
	(1, 2, 'meter', 'bulk', 'sync/rows/batch', 4, 'lineage_over_capacity', '6978 bytes were staged since the device was told to pause', '\x856326434a1de58df747ff96b43d99175dcfeda115d0728ab687aa388fec878c', 1, '2026-12-25 17:09:30.674663+00', '2026-12-25 17:09:30.674663+00', 1400, '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132616532642d646239612d376631322d396337652d636432643666613736336565222c20226a6f75726e616c5f65706f6368223a202230316132616532642d643935332d373664362d613863622d386130626531333836313532222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2036312c20226c6173745f636f6d6d69745f736571223a2037302c2022726f7773223a205b7b22636f6d6d69745f736571223a2036312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036307d2c2022726f77223a207b226964223a2036302c20226e223a20333630307d7d2c207b22636f6d6d69745f736571223a2036322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036317d2c2022726f77223a207b226964223a2036312c20226e223a20333732317d7d2c207b22636f6d6d69745f736571223a2036332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036327d2c2022726f77223a207b226964223a2036322c20226e223a20333834347d7d2c207b22636f6d6d69745f736571223a2036342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036337d2c2022726f77223a207b226964223a2036332c20226e223a20333936397d7d2c207b22636f6d6d69745f736571223a2036352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036347d2c2022726f77223a207b226964223a2036342c20226e223a20343039367d7d2c207b22636f6d6d69745f736571223a2036362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036357d2c2022726f77223a207b226964223a2036352c20226e223a20343232357d7d2c207b22636f6d6d69745f736571223a2036372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036367d2c2022726f77223a207b226964223a2036362c20226e223a20343335367d7d2c207b22636f6d6d69745f736571223a2036382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036377d2c2022726f77223a207b226964223a2036372c20226e223a20343438397d7d2c207b22636f6d6d69745f736571223a2036392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036387d2c2022726f77223a207b226964223a2036382c20226e223a20343632347d7d2c207b22636f6d6d69745f736571223a2037302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036397d2c2022726f77223a207b226964223a2036392c20226e223a20343736317d7d5d7d'),
	(2, 2, 'meter', NULL, 'sync/rows/batch', 4, 'invalid_json', 'not UTF-8 at byte 10', '\x70d88633e3e65a0516b5444ee0c4cfaa0cb4ad802f3941e779e33a60064659f0', 1, '2026-12-25 17:09:30.751426+00', '2026-12-25 17:09:30.751426+00', 11, '\x7b6e6f74204a534f4e20ff');


INSERT INTO tidegate.device_statuses VALUES
	(2, '2026-12-25 17:09:29.995242+00', '[{"source_table": "log", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2ae2d-d8cd-7c58-b4e2-8cc9e996c75e", "buffered_bytes": 0, "published_commit_seq": 0}, {"source_table": "notes", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2ae2d-d8cd-7870-b4c6-ab924783856c", "buffered_bytes": 0, "published_commit_seq": 0}, {"source_table": "orders", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2ae2d-d8cd-7fe0-aa8c-9b5d0ab8d257", "buffered_bytes": 0, "published_commit_seq": 0}, {"source_table": "parts", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2ae2d-d8cd-72b2-86e1-8043e525f4b5", "buffered_bytes": 0, "published_commit_seq": 0}, {"source_table": "readings", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2ae2d-d8cd-7d82-be5f-e54ed8696778", "buffered_bytes": 0, "published_commit_seq": 0}, {"source_table": "sites", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2ae2d-d8cd-76e7-a2d4-c92225253de8", "buffered_bytes": 0, "published_commit_seq": 0}]'),
	(1, '2026-12-25 17:09:30.751426+00', '[]');


INSERT INTO tidegate.devices OVERRIDING SYSTEM VALUE VALUES
	(1, 2, 'meter', 'tg.test_a8805e4aa3.meter.3799dadc32ba07b7b0796129', '/cQjp+Ho061F4jKBlIX/XXoFs4Ps1JkP+rYMip3dyLJMKka9', '2026-12-25 17:09:29.289663+00', NULL, NULL),
	(2, 1, 'gateway', 'tg.test_35878e6675.gateway.02afe33ea1a5fa951923c5d0', 'tzFLmpdlSb74jIRfCNt30njX9kAiPbbFKZ0QdJGtHkJluhwI', '2026-12-25 17:09:29.359372+00', NULL, NULL);


INSERT INTO tidegate.edge_pending_controls OVERRIDING SYSTEM VALUE VALUES
	(2, '12938182-2f65-5072-a9fc-d4eb123b5436', 2, 'orders', 6, 'pause_lineage', 10, '10 staged rows exceed the cap of 9', '01a2ae2d-d9bd-71fa-823d-d8f0cb59fa18', 1798218570249551, 1, '2026-12-25 17:09:30.249338+00', '2026-12-25 17:09:35.249338+00', '2026-12-25 17:09:30.441323+00', 'acknowledged'),
	(1, 'd0f42da7-8514-5e8c-8d75-32d826f76249', 1, 'bulk', 3, 'pause_lineage', 10, '10 staged rows exceed the cap of 5', '01a2ae2d-d953-76d6-a8cb-8a0be1386152', 1798218570085064, 2, '2026-12-25 17:09:30.084307+00', '2026-12-25 17:09:45.412388+00', NULL, NULL),
	(3, 'd79de493-5b37-561d-9cc7-71cb9234bc40', 2, 'parts', 7, 'pause_lineage', 13, '5 mirror writes failed: new row for relation "parts" violates check constraint "few"', '01a2ae2d-d9be-7035-908b-e7ae391f5e2d', 1798218575439781, 1, '2026-12-25 17:09:35.439646+00', '2026-12-25 17:09:40.439646+00', '2026-12-25 17:09:35.560297+00', 'acknowledged'),
	(4, '408c52d0-5d41-55d1-8ed0-0a112b5d9b62', 2, 'notes', 5, 'pause_lineage', 10, 'paused by up#1: audit', '01a2ae2d-d9ba-7bc6-abcc-f99824f32a1b', 1798218575487279, 1, '2026-12-25 17:09:35.487128+00', '2026-12-25 17:09:40.487128+00', '2026-12-25 17:09:35.604937+00', 'acknowledged'),
	(5, '6278114f-ce72-51e9-ab8a-3723e9ee3700', 2, 'log', 4, 'pause_lineage', 10, 'paused by up#1: audit', '01a2ae2d-d9b9-7977-bb73-a069cce63462', 1798218577727788, 1, '2026-12-25 17:09:37.727579+00', '2026-12-25 17:09:42.727579+00', NULL, NULL);


INSERT INTO tidegate.edge_table_lineages OVERRIDING SYSTEM VALUE VALUES
	(2, 2, 1, 'samples', 'telemetry', 4, '{}', DEFAULT, false, 0, 0, 0, 0, NULL, 1, 1, -1, false, false, false, '[["ec2a732ca7f1ca198210e1ab2d29c2c805fb6e5b308c2633c0143786b84ab0d1", 2]]', '{}', '{samples}', 0, NULL, NULL, NULL, 1798218569922999, '2026-12-25 17:09:29.53063+00', '2026-12-25 17:09:29.529706+00'),
	(1, 2, 1, 'counters', 'rows', 4, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2ae2d-d6ce-7407-bf4d-7e3e6b5d9474', 1, 8, -1, false, false, false, '[["642c0728fd02b52717bfab7d7fe56edaddd703c4800ef0e125080d6c04175897", 1]]', '{}', '{counters}', 0, NULL, NULL, NULL, 1798218570029976, '2026-12-25 17:09:30.029976+00', '2026-12-25 17:09:29.529706+00'),
	(3, 2, 1, 'bulk', 'rows', 4, '{"volume": {"since": "2026-12-25T17:09:30.085063Z", "reason": "10 staged rows exceed the cap of 5"}, "schema_review": {"since": "2026-12-25T17:09:30.085063Z", "reason": "schema review 3 is not approved"}}', DEFAULT, false, 6978, 6, 60, 8324, '01a2ae2d-d953-76d6-a8cb-8a0be1386152', 1, 60, -1, false, false, false, '[["26382105551a82bc5f0acb1705dbef3eaf8ac4c59f847133ef42f5458adcc113", 3]]', '{3}', '{}', 0, NULL, NULL, '2026-12-25 17:09:30.085063+00', 1798218570085065, '2026-12-25 17:09:30.624335+00', '2026-12-25 17:09:30.084307+00'),
	(5, 1, 2, 'notes', 'rows', 5, '{"operator": {"since": "2026-12-25T17:09:35.487279Z", "reason": "paused by up#1: audit"}}', DEFAULT, false, 0, 0, 0, 0, '01a2ae2d-d9ba-7bc6-abcc-f99824f32a1b', 1, 10, 10, true, false, false, '[["06971c897445c97e850a2a4fe3388fd065a4a8349290a2de1ee5d73d6d3c02ac", 5]]', '{}', '{notes}', 0, NULL, NULL, NULL, 1798218575487280, '2026-12-25 17:09:30.24955+00', '2026-12-25 17:09:30.249338+00'),
	(4, 1, 2, 'log', 'rows', 5, '{"operator": {"since": "2026-12-25T17:09:37.727788Z", "reason": "paused by up#1: audit"}}', DEFAULT, false, 0, 0, 0, 0, '01a2ae2d-d9b9-7977-bb73-a069cce63462', 1, 10, 10, true, false, false, '[["8e6bffe203ce58129ff2d9e2e39f5a772cb881a410f1f57b3b616fd7c8d5f409", 4]]', '{}', '{log}', 0, NULL, NULL, NULL, 1798218577727789, '2026-12-25 17:09:30.210759+00', '2026-12-25 17:09:30.210461+00'),
	(6, 1, 2, 'orders', 'rows', 5, '{"volume": {"since": "2026-12-25T17:09:30.249550Z", "reason": "10 staged rows exceed the cap of 9"}, "schema_review": {"since": "2026-12-25T17:09:30.249550Z", "reason": "schema review 6 is not approved"}}', DEFAULT, false, 0, 1, 10, 1357, '01a2ae2d-d9bd-71fa-823d-d8f0cb59fa18', 1, 10, 10, true, false, false, '[["0db47bac7b22fa56385b122f63251c641db2a54b9ca38d1623becd967147699a", 6]]', '{6}', '{}', 0, NULL, NULL, '2026-12-25 17:09:30.24955+00', 1798218570249553, '2026-12-25 17:09:30.24955+00', '2026-12-25 17:09:30.249338+00'),
	(9, 1, 2, 'sites', 'rows', 5, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2ae2d-d9c0-7abb-a1d7-b4bcee124946', 1, 10, 10, true, false, false, '[["bac352d8b50d9ff0e20aca5eb83feba1025e53eca95729e9fcee6b473ee11ebd", 9]]', '{}', '{sites}', 0, NULL, NULL, NULL, 1798218571187141, '2026-12-25 17:09:30.24955+00', '2026-12-25 17:09:30.249338+00'),
	(8, 1, 2, 'readings', 'rows', 5, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2ae2d-d9bf-72e9-bcc1-970c7d6b9a70', 1, 17, 17, true, false, false, '[["a56d983bdaeff01a3454ff761ac9a9ab9a37a16892b633e13390bbb5ca24ebff", 8]]', '{}', '{readings}', 0, NULL, NULL, NULL, 1798218571330301, '2026-12-25 17:09:31.3303+00', '2026-12-25 17:09:30.249338+00'),
	(7, 1, 2, 'parts', 'rows', 5, '{"materialization": {"since": "2026-12-25T17:09:35.439780Z", "reason": "5 mirror writes failed: new row for relation \"parts\" violates check constraint \"few\""}}', DEFAULT, false, 0, 1, 3, 829, '01a2ae2d-d9be-7035-908b-e7ae391f5e2d', 1, 13, 13, true, false, false, '[["dcfbc13ac793b04b6ed4905393c1c5c778d98261f31d49bd0faf535caad42f71", 7]]', '{}', '{parts}', 5, 'new row for relation "parts" violates check constraint "few"', NULL, '2026-12-25 17:09:36.43978+00', 1798218575439782, '2026-12-25 17:09:31.428449+00', '2026-12-25 17:09:30.249338+00');


INSERT INTO tidegate.events VALUES
	(1798218570134119, 'integration.edge_schema_review.queued.v1', 'test_a8805e4aa3', 'meter', 'counters', '2026-12-25 17:09:29.53063+00', '{"event":"ReviewQueued","event_id":"6b223d51-8b90-5564-833e-d48c0c8f76fc","occurred_at":"2026-12-25T17:09:29.530630Z","source":"test_a8805e4aa3","source_table":"counters","review_id":1,"schema_hash":"642c0728fd02b52717bfab7d7fe56edaddd703c4800ef0e125080d6c04175897","classification":"ambiguous","action_version":1,"device":"meter"}'),
	(1798218570134120, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_a8805e4aa3', 'meter', 'counters', '2026-12-25 17:09:29.53063+00', '{"event":"IngestionPaused","event_id":"960bf9a4-88ac-536d-bd28-c756739764ed","occurred_at":"2026-12-25T17:09:29.530630Z","source":"test_a8805e4aa3","source_table":"counters","device":"meter","lineage_id":1,"state_version":1798218569530630,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 1 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":3}'),
	(1798218570134121, 'integration.edge_schema_review.queued.v1', 'test_a8805e4aa3', 'meter', 'samples', '2026-12-25 17:09:29.53063+00', '{"event":"ReviewQueued","event_id":"a499e19c-ed2b-52ca-a060-c1245c5cdd5b","occurred_at":"2026-12-25T17:09:29.530630Z","source":"test_a8805e4aa3","source_table":"samples","review_id":2,"schema_hash":"ec2a732ca7f1ca198210e1ab2d29c2c805fb6e5b308c2633c0143786b84ab0d1","classification":"ambiguous","action_version":1,"device":"meter"}'),
	(1798218570134122, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_a8805e4aa3', 'meter', 'samples', '2026-12-25 17:09:29.53063+00', '{"event":"IngestionPaused","event_id":"6e87743f-30f9-568a-9f5d-7dddaf7a9576","occurred_at":"2026-12-25T17:09:29.530630Z","source":"test_a8805e4aa3","source_table":"samples","device":"meter","lineage_id":2,"state_version":1798218569530630,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 2 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":1}'),
	(1798218570185413, 'integration.edge_schema_review.approved.v1', 'test_a8805e4aa3', NULL, 'counters', '2026-12-25 17:09:29.662745+00', '{"event":"ReviewApproved","event_id":"206a8a3e-142b-5c80-9ec9-5a6fe6120769","occurred_at":"2026-12-25T17:09:29.662745Z","source":"test_a8805e4aa3","source_table":"counters","review_id":1,"schema_hash":"642c0728fd02b52717bfab7d7fe56edaddd703c4800ef0e125080d6c04175897","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"counters"}'),
	(1798218570185414, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_a8805e4aa3', 'meter', 'counters', '2026-12-25 17:09:29.704369+00', '{"event":"IngestionResumed","event_id":"915b5fda-f867-5403-8a00-1a2bd4abde0b","occurred_at":"2026-12-25T17:09:29.704369Z","source":"test_a8805e4aa3","source_table":"counters","device":"meter","lineage_id":1,"state_version":1798218569704369,"released_hold":"schema_review","staged_rows":3,"staged_bytes":800,"server_watermark":3}'),
	(1798218570185415, 'integration.edge_export_segment.materialized.v1', 'test_a8805e4aa3', 'meter', 'counters', '2026-12-25 17:09:29.717018+00', '{"event":"SegmentMaterialized","event_id":"c049d56e-c38d-5348-a6f3-08c39ec564bb","occurred_at":"2026-12-25T17:09:29.717018Z","source":"test_a8805e4aa3","source_table":"counters","device":"meter","lineage_id":1,"state_version":1798218569717018,"journal_epoch":"01a2ae2d-d6ce-7407-bf4d-7e3e6b5d9474","row_count":3,"first_commit_seq":1,"last_commit_seq":3}'),
	(1798218570185416, 'integration.edge_schema_review.approved.v1', 'test_a8805e4aa3', NULL, 'samples', '2026-12-25 17:09:29.800391+00', '{"event":"ReviewApproved","event_id":"60c73ad0-1d2b-54e7-9037-d3790c1926a5","occurred_at":"2026-12-25T17:09:29.800391Z","source":"test_a8805e4aa3","source_table":"samples","review_id":2,"schema_hash":"ec2a732ca7f1ca198210e1ab2d29c2c805fb6e5b308c2633c0143786b84ab0d1","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"samples"}'),
	(1798218570185417, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_a8805e4aa3', 'meter', 'samples', '2026-12-25 17:09:29.880165+00', '{"event":"IngestionResumed","event_id":"756c1b28-d3de-5b85-a45b-86b35f30047c","occurred_at":"2026-12-25T17:09:29.880165Z","source":"test_a8805e4aa3","source_table":"samples","device":"meter","lineage_id":2,"state_version":1798218569880165,"released_hold":"schema_review","staged_rows":1,"staged_bytes":433,"server_watermark":1}'),
	(1798218570185418, 'integration.edge_export_segment.materialized.v1', 'test_a8805e4aa3', 'meter', 'samples', '2026-12-25 17:09:29.922999+00', '{"event":"SegmentMaterialized","event_id":"153dc490-f1d8-5580-a6df-ea06d885d67e","occurred_at":"2026-12-25T17:09:29.922999Z","source":"test_a8805e4aa3","source_table":"samples","device":"meter","lineage_id":2,"state_version":1798218569922999,"journal_epoch":null,"row_count":1,"first_commit_seq":1,"last_commit_seq":1}'),
	(1798218570185419, 'integration.edge_export_segment.materialized.v1', 'test_a8805e4aa3', 'meter', 'counters', '2026-12-25 17:09:30.029976+00', '{"event":"SegmentMaterialized","event_id":"f7d20f75-92f4-5817-9268-51b69eba1ef9","occurred_at":"2026-12-25T17:09:30.029976Z","source":"test_a8805e4aa3","source_table":"counters","device":"meter","lineage_id":1,"state_version":1798218570029976,"journal_epoch":"01a2ae2d-d6ce-7407-bf4d-7e3e6b5d9474","row_count":2,"first_commit_seq":7,"last_commit_seq":8}'),
	(1798218570185420, 'integration.edge_schema_review.queued.v1', 'test_a8805e4aa3', 'meter', 'bulk', '2026-12-25 17:09:30.085063+00', '{"event":"ReviewQueued","event_id":"d37373e6-2caa-5be2-879e-8616801d86b9","occurred_at":"2026-12-25T17:09:30.085063Z","source":"test_a8805e4aa3","source_table":"bulk","review_id":3,"schema_hash":"26382105551a82bc5f0acb1705dbef3eaf8ac4c59f847133ef42f5458adcc113","classification":"ambiguous","action_version":1,"device":"meter"}'),
	(1798218570185421, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_a8805e4aa3', 'meter', 'bulk', '2026-12-25 17:09:30.085063+00', '{"event":"IngestionPaused","event_id":"e1d6058d-5f25-52f2-ac01-d107196027af","occurred_at":"2026-12-25T17:09:30.085063Z","source":"test_a8805e4aa3","source_table":"bulk","device":"meter","lineage_id":3,"state_version":1798218570085063,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 3 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798218570185422, 'integration.edge_ingest_control.requested.v1', 'test_a8805e4aa3', 'meter', 'bulk', '2026-12-25 17:09:30.085063+00', '{"event":"ControlRequested","event_id":"1b584bfc-b0aa-518a-8259-f0b1d20ada8a","occurred_at":"2026-12-25T17:09:30.085063Z","source":"test_a8805e4aa3","source_table":"bulk","device":"meter","lineage_id":3,"state_version":1798218570085064,"control_id":"d0f42da7-8514-5e8c-8d75-32d826f76249","control_kind":"pause_lineage","server_watermark":10,"journal_epoch":"01a2ae2d-d953-76d6-a8cb-8a0be1386152","reason":"10 staged rows exceed the cap of 5"}'),
	(1798218570185423, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_a8805e4aa3', 'meter', 'bulk', '2026-12-25 17:09:30.085063+00', '{"event":"IngestionPaused","event_id":"31966376-6780-5fed-a2a1-a0a88dda55ec","occurred_at":"2026-12-25T17:09:30.085063Z","source":"test_a8805e4aa3","source_table":"bulk","device":"meter","lineage_id":3,"state_version":1798218570085065,"hold":"volume","holds":["schema_review","volume"],"reason":"10 staged rows exceed the cap of 5","staged_rows":10,"staged_bytes":1346,"server_watermark":10}'),
	(1798218570270508, 'integration.edge_schema_review.queued.v1', 'test_35878e6675', 'gateway', 'log', '2026-12-25 17:09:30.210759+00', '{"event":"ReviewQueued","event_id":"cd6f374c-3cea-5e8c-9677-29fbac5727a6","occurred_at":"2026-12-25T17:09:30.210759Z","source":"test_35878e6675","source_table":"log","review_id":4,"schema_hash":"8e6bffe203ce58129ff2d9e2e39f5a772cb881a410f1f57b3b616fd7c8d5f409","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798218570270509, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'log', '2026-12-25 17:09:30.210759+00', '{"event":"IngestionPaused","event_id":"1373e113-a53e-5a5f-81b5-d6e85c6ea8b9","occurred_at":"2026-12-25T17:09:30.210759Z","source":"test_35878e6675","source_table":"log","device":"gateway","lineage_id":4,"state_version":1798218570210759,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 4 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798218570340780, 'integration.edge_schema_review.queued.v1', 'test_35878e6675', 'gateway', 'notes', '2026-12-25 17:09:30.24955+00', '{"event":"ReviewQueued","event_id":"42529ff4-935c-5029-9ffe-679f440e819d","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"notes","review_id":5,"schema_hash":"06971c897445c97e850a2a4fe3388fd065a4a8349290a2de1ee5d73d6d3c02ac","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798218570340781, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'notes', '2026-12-25 17:09:30.24955+00', '{"event":"IngestionPaused","event_id":"7e0b9389-5529-5042-ba75-eb192d7f991c","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"notes","device":"gateway","lineage_id":5,"state_version":1798218570249550,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 5 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798218570340782, 'integration.edge_schema_review.queued.v1', 'test_35878e6675', 'gateway', 'orders', '2026-12-25 17:09:30.24955+00', '{"event":"ReviewQueued","event_id":"e10d1754-3a1e-5d3a-8f1f-faf21dd45531","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"orders","review_id":6,"schema_hash":"0db47bac7b22fa56385b122f63251c641db2a54b9ca38d1623becd967147699a","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798218570340783, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'orders', '2026-12-25 17:09:30.24955+00', '{"event":"IngestionPaused","event_id":"cba0fc1f-2dcd-58c9-9e79-54d2d96ef646","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"orders","device":"gateway","lineage_id":6,"state_version":1798218570249550,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 6 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798218570340784, 'integration.edge_ingest_control.requested.v1', 'test_35878e6675', 'gateway', 'orders', '2026-12-25 17:09:30.24955+00', '{"event":"ControlRequested","event_id":"70f8a2c8-a87f-5828-b143-e2ff293c65dd","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"orders","device":"gateway","lineage_id":6,"state_version":1798218570249551,"control_id":"12938182-2f65-5072-a9fc-d4eb123b5436","control_kind":"pause_lineage","server_watermark":10,"journal_epoch":"01a2ae2d-d9bd-71fa-823d-d8f0cb59fa18","reason":"10 staged rows exceed the cap of 9"}'),
	(1798218570340785, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'orders', '2026-12-25 17:09:30.24955+00', '{"event":"IngestionPaused","event_id":"cd20a57d-1c3d-56b9-93b8-77cbd654c3d3","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"orders","device":"gateway","lineage_id":6,"state_version":1798218570249552,"hold":"volume","holds":["schema_review","volume"],"reason":"10 staged rows exceed the cap of 9","staged_rows":10,"staged_bytes":1357,"server_watermark":10}'),
	(1798218570340786, 'integration.edge_schema_review.queued.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:30.24955+00', '{"event":"ReviewQueued","event_id":"4221106d-60e3-5014-bf93-1abe03d53e23","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"parts","review_id":7,"schema_hash":"dcfbc13ac793b04b6ed4905393c1c5c778d98261f31d49bd0faf535caad42f71","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798218570340787, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:30.24955+00', '{"event":"IngestionPaused","event_id":"322a571d-404e-56ea-9183-f25b273f2a34","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218570249550,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 7 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798218570340788, 'integration.edge_schema_review.queued.v1', 'test_35878e6675', 'gateway', 'readings', '2026-12-25 17:09:30.24955+00', '{"event":"ReviewQueued","event_id":"18dbc6c6-e7bf-56a1-b534-cde5a7840592","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"readings","review_id":8,"schema_hash":"a56d983bdaeff01a3454ff761ac9a9ab9a37a16892b633e13390bbb5ca24ebff","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798218570340789, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'readings', '2026-12-25 17:09:30.24955+00', '{"event":"IngestionPaused","event_id":"5597b980-79f6-55aa-8036-6e6e89171ded","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"readings","device":"gateway","lineage_id":8,"state_version":1798218570249550,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 8 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798218570340790, 'integration.edge_schema_review.queued.v1', 'test_35878e6675', 'gateway', 'sites', '2026-12-25 17:09:30.24955+00', '{"event":"ReviewQueued","event_id":"0d74068b-8aaf-5319-9e3f-35bef0550847","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"sites","review_id":9,"schema_hash":"bac352d8b50d9ff0e20aca5eb83feba1025e53eca95729e9fcee6b473ee11ebd","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798218570340791, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'sites', '2026-12-25 17:09:30.24955+00', '{"event":"IngestionPaused","event_id":"693945c2-e882-5986-939f-53fa3d90ffe1","occurred_at":"2026-12-25T17:09:30.249550Z","source":"test_35878e6675","source_table":"sites","device":"gateway","lineage_id":9,"state_version":1798218570249550,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 9 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798218570828310, 'integration.edge_schema_review.approved.v1', 'test_35878e6675', NULL, 'readings', '2026-12-25 17:09:30.793163+00', '{"event":"ReviewApproved","event_id":"f6d5920b-5c34-5f7d-9eea-797e1d01f12d","occurred_at":"2026-12-25T17:09:30.793163Z","source":"test_35878e6675","source_table":"readings","review_id":8,"schema_hash":"a56d983bdaeff01a3454ff761ac9a9ab9a37a16892b633e13390bbb5ca24ebff","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"readings"}'),
	(1798218570845478, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_35878e6675', 'gateway', 'readings', '2026-12-25 17:09:30.821548+00', '{"event":"IngestionResumed","event_id":"0486fed7-69bd-5be1-bb9a-e444eb45553c","occurred_at":"2026-12-25T17:09:30.821548Z","source":"test_35878e6675","source_table":"readings","device":"gateway","lineage_id":8,"state_version":1798218570821548,"released_hold":"schema_review","staged_rows":10,"staged_bytes":2611,"server_watermark":10}'),
	(1798218570867175, 'integration.edge_export_segment.materialized.v1', 'test_35878e6675', 'gateway', 'readings', '2026-12-25 17:09:30.834187+00', '{"event":"SegmentMaterialized","event_id":"da725a1b-bbe0-59be-a915-ba91702fec38","occurred_at":"2026-12-25T17:09:30.834187Z","source":"test_35878e6675","source_table":"readings","device":"gateway","lineage_id":8,"state_version":1798218570834187,"journal_epoch":"01a2ae2d-d9bf-72e9-bcc1-970c7d6b9a70","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798218570929746, 'integration.edge_schema_review.approved.v1', 'test_35878e6675', NULL, 'parts', '2026-12-25 17:09:30.899075+00', '{"event":"ReviewApproved","event_id":"ea09aef5-6611-5d5d-b7dd-c1069eaed796","occurred_at":"2026-12-25T17:09:30.899075Z","source":"test_35878e6675","source_table":"parts","review_id":7,"schema_hash":"dcfbc13ac793b04b6ed4905393c1c5c778d98261f31d49bd0faf535caad42f71","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"parts"}'),
	(1798218570940896, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:30.925275+00', '{"event":"IngestionResumed","event_id":"57903c80-b797-51f5-aae7-a397c55d6c52","occurred_at":"2026-12-25T17:09:30.925275Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218570925275,"released_hold":"schema_review","staged_rows":10,"staged_bytes":1355,"server_watermark":10}'),
	(1798218570958087, 'integration.edge_export_segment.materialized.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:30.943495+00', '{"event":"SegmentMaterialized","event_id":"c45d117c-795d-5fe4-8ffb-40a4f317bd22","occurred_at":"2026-12-25T17:09:30.943495Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218570943495,"journal_epoch":"01a2ae2d-d9be-7035-908b-e7ae391f5e2d","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798218571006658, 'integration.edge_schema_review.approved.v1', 'test_35878e6675', NULL, 'notes', '2026-12-25 17:09:30.985752+00', '{"event":"ReviewApproved","event_id":"34284005-ba25-5e96-9579-f607190feafd","occurred_at":"2026-12-25T17:09:30.985752Z","source":"test_35878e6675","source_table":"notes","review_id":5,"schema_hash":"06971c897445c97e850a2a4fe3388fd065a4a8349290a2de1ee5d73d6d3c02ac","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"notes"}'),
	(1798218571017252, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_35878e6675', 'gateway', 'notes', '2026-12-25 17:09:31.005121+00', '{"event":"IngestionResumed","event_id":"9558d3e8-72b2-5196-a14a-665ab023d7f5","occurred_at":"2026-12-25T17:09:31.005121Z","source":"test_35878e6675","source_table":"notes","device":"gateway","lineage_id":5,"state_version":1798218571005121,"released_hold":"schema_review","staged_rows":10,"staged_bytes":1484,"server_watermark":10}'),
	(1798218571041035, 'integration.edge_export_segment.materialized.v1', 'test_35878e6675', 'gateway', 'notes', '2026-12-25 17:09:31.018553+00', '{"event":"SegmentMaterialized","event_id":"776d4133-62c2-5a1b-b5c5-9da4e29aa2d4","occurred_at":"2026-12-25T17:09:31.018553Z","source":"test_35878e6675","source_table":"notes","device":"gateway","lineage_id":5,"state_version":1798218571018553,"journal_epoch":"01a2ae2d-d9ba-7bc6-abcc-f99824f32a1b","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798218571105346, 'integration.edge_schema_review.approved.v1', 'test_35878e6675', NULL, 'log', '2026-12-25 17:09:31.076513+00', '{"event":"ReviewApproved","event_id":"c132cc66-3df1-5c37-8c5d-31010e47d9d4","occurred_at":"2026-12-25T17:09:31.076513Z","source":"test_35878e6675","source_table":"log","review_id":4,"schema_hash":"8e6bffe203ce58129ff2d9e2e39f5a772cb881a410f1f57b3b616fd7c8d5f409","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"log"}'),
	(1798218571118384, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_35878e6675', 'gateway', 'log', '2026-12-25 17:09:31.097373+00', '{"event":"IngestionResumed","event_id":"e77fde6c-1116-5c0a-a8c4-e5f5f2a61c00","occurred_at":"2026-12-25T17:09:31.097373Z","source":"test_35878e6675","source_table":"log","device":"gateway","lineage_id":4,"state_version":1798218571097373,"released_hold":"schema_review","staged_rows":10,"staged_bytes":1391,"server_watermark":10}'),
	(1798218571128783, 'integration.edge_export_segment.materialized.v1', 'test_35878e6675', 'gateway', 'log', '2026-12-25 17:09:31.109925+00', '{"event":"SegmentMaterialized","event_id":"64e59a52-e3d1-553f-a14e-f08a7d12a97d","occurred_at":"2026-12-25T17:09:31.109925Z","source":"test_35878e6675","source_table":"log","device":"gateway","lineage_id":4,"state_version":1798218571109925,"journal_epoch":"01a2ae2d-d9b9-7977-bb73-a069cce63462","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798218571175852, 'integration.edge_schema_review.approved.v1', 'test_35878e6675', NULL, 'sites', '2026-12-25 17:09:31.16039+00', '{"event":"ReviewApproved","event_id":"aa5ce9b6-0324-5e38-b102-0fc8b6d10b0a","occurred_at":"2026-12-25T17:09:31.160390Z","source":"test_35878e6675","source_table":"sites","review_id":9,"schema_hash":"bac352d8b50d9ff0e20aca5eb83feba1025e53eca95729e9fcee6b473ee11ebd","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"sites"}'),
	(1798218571196464, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_35878e6675', 'gateway', 'sites', '2026-12-25 17:09:31.17603+00', '{"event":"IngestionResumed","event_id":"066fbf8d-6678-5e01-b5a7-ac766aef4afb","occurred_at":"2026-12-25T17:09:31.176030Z","source":"test_35878e6675","source_table":"sites","device":"gateway","lineage_id":9,"state_version":1798218571176030,"released_hold":"schema_review","staged_rows":10,"staged_bytes":1355,"server_watermark":10}'),
	(1798218571216421, 'integration.edge_export_segment.materialized.v1', 'test_35878e6675', 'gateway', 'sites', '2026-12-25 17:09:31.187141+00', '{"event":"SegmentMaterialized","event_id":"be20872c-87ab-542e-9af3-73e57881b627","occurred_at":"2026-12-25T17:09:31.187141Z","source":"test_35878e6675","source_table":"sites","device":"gateway","lineage_id":9,"state_version":1798218571187141,"journal_epoch":"01a2ae2d-d9c0-7abb-a1d7-b4bcee124946","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798218571342766, 'integration.edge_export_segment.materialized.v1', 'test_35878e6675', 'gateway', 'readings', '2026-12-25 17:09:31.3303+00', '{"event":"SegmentMaterialized","event_id":"d58cc5c5-7014-5185-b9be-7675df964874","occurred_at":"2026-12-25T17:09:31.330300Z","source":"test_35878e6675","source_table":"readings","device":"gateway","lineage_id":8,"state_version":1798218571330300,"journal_epoch":"01a2ae2d-d9bf-72e9-bcc1-970c7d6b9a70","row_count":7,"first_commit_seq":11,"last_commit_seq":17}'),
	(1798218571458987, 'integration.edge_export_segment.materialization_failed.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:31.428449+00', '{"event":"SegmentFailed","event_id":"a1cce292-97ed-5c9d-a001-f87138eb0c81","occurred_at":"2026-12-25T17:09:31.428449Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218571428449,"journal_epoch":"01a2ae2d-d9be-7035-908b-e7ae391f5e2d","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":1}'),
	(1798218572453725, 'integration.edge_export_segment.materialization_failed.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:32.432341+00', '{"event":"SegmentFailed","event_id":"9205f1d8-0906-5b24-b51e-63ddfb9874d5","occurred_at":"2026-12-25T17:09:32.432341Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218572432341,"journal_epoch":"01a2ae2d-d9be-7035-908b-e7ae391f5e2d","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":2}'),
	(1798218573457101, 'integration.edge_export_segment.materialization_failed.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:33.434986+00', '{"event":"SegmentFailed","event_id":"bc3bc7c9-0473-5adc-b8ff-bd8627b5f1ad","occurred_at":"2026-12-25T17:09:33.434986Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218573434986,"journal_epoch":"01a2ae2d-d9be-7035-908b-e7ae391f5e2d","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":3}'),
	(1798218574450635, 'integration.edge_export_segment.materialization_failed.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:34.4375+00', '{"event":"SegmentFailed","event_id":"46d67b7f-c6b6-5eeb-a847-db79a8241c45","occurred_at":"2026-12-25T17:09:34.437500Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218574437500,"journal_epoch":"01a2ae2d-d9be-7035-908b-e7ae391f5e2d","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":4}'),
	(1798218575462856, 'integration.edge_export_segment.materialization_failed.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:35.43978+00', '{"event":"SegmentFailed","event_id":"1eae412a-9afd-527f-a58e-f0ae95dfe409","occurred_at":"2026-12-25T17:09:35.439780Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218575439780,"journal_epoch":"01a2ae2d-d9be-7035-908b-e7ae391f5e2d","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":5}'),
	(1798218575462857, 'integration.edge_ingest_control.requested.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:35.43978+00', '{"event":"ControlRequested","event_id":"224b402f-2ff9-56c4-87e6-4a747575b924","occurred_at":"2026-12-25T17:09:35.439780Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218575439781,"control_id":"d79de493-5b37-561d-9cc7-71cb9234bc40","control_kind":"pause_lineage","server_watermark":13,"journal_epoch":"01a2ae2d-d9be-7035-908b-e7ae391f5e2d","reason":"5 mirror writes failed: new row for relation \"parts\" violates check constraint \"few\""}'),
	(1798218575462858, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'parts', '2026-12-25 17:09:35.43978+00', '{"event":"IngestionPaused","event_id":"fc3cc200-1573-54ee-bbbe-c08d844e17d0","occurred_at":"2026-12-25T17:09:35.439780Z","source":"test_35878e6675","source_table":"parts","device":"gateway","lineage_id":7,"state_version":1798218575439782,"hold":"materialization","holds":["materialization"],"reason":"5 mirror writes failed: new row for relation \"parts\" violates check constraint \"few\"","staged_rows":3,"staged_bytes":829,"server_watermark":13}'),
	(1798218575518158, 'integration.edge_ingest_control.requested.v1', 'test_35878e6675', 'gateway', 'notes', '2026-12-25 17:09:35.487279+00', '{"event":"ControlRequested","event_id":"295f8542-ada6-5487-819c-ecb842f16118","occurred_at":"2026-12-25T17:09:35.487279Z","source":"test_35878e6675","source_table":"notes","device":"gateway","lineage_id":5,"state_version":1798218575487279,"control_id":"408c52d0-5d41-55d1-8ed0-0a112b5d9b62","control_kind":"pause_lineage","server_watermark":10,"journal_epoch":"01a2ae2d-d9ba-7bc6-abcc-f99824f32a1b","reason":"paused by up#1: audit"}'),
	(1798218575518159, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_35878e6675', 'gateway', 'notes', '2026-12-25 17:09:35.487279+00', '{"event":"IngestionPaused","event_id":"25be41d5-98b2-52b4-a114-d74aa316644b","occurred_at":"2026-12-25T17:09:35.487279Z","source":"test_35878e6675","source_table":"notes","device":"gateway","lineage_id":5,"state_version":1798218575487280,"hold":"operator","holds":["operator"],"reason":"paused by up#1: audit","staged_rows":0,"staged_bytes":0,"server_watermark":10}');


INSERT INTO tidegate.heartbeats VALUES
	('worker', 'host-692', '2026-12-25 17:09:35.927734+00');


INSERT INTO tidegate.ingress_positions VALUES
	(2, 4, 19, 1798218570745),
	(1, 5, 12, 1798218575595);


INSERT INTO tidegate.migrations VALUES
	(1, '2026-12-25 17:09:21.854921+00'),
	(2, '2026-12-25 17:09:21.854921+00');


INSERT INTO tidegate.mirror_tables VALUES
	(2, 'counters', 'counters', 'rows'),
	(2, 'samples', 'samples', 'telemetry'),
	(1, 'readings', 'readings', 'rows'),
	(1, 'parts', 'parts', 'rows'),
	(1, 'notes', 'notes', 'rows'),
	(1, 'log', 'log', 'rows'),
	(1, 'sites', 'sites', 'rows');


INSERT INTO tidegate.outbox OVERRIDING SYSTEM VALUE VALUES
	(43, '2026-12-25 17:09:37.727579+00', '\x83ae666f726d61745f76657273696f6e01a66576656e7473928da56576656e74b0436f6e74726f6c526571756573746564a86576656e745f6964d92436376564306665392d633864352d353065362d386666622d643665646536343963636262ab6f636375727265645f6174d7ffad84a7806b2ea351a6736f75726365af746573745f33353837386536363735ac736f757263655f7461626c65a36c6f67a6646576696365a767617465776179aa6c696e656167655f696404ad73746174655f76657273696f6ecf00066378638dd12caa636f6e74726f6c5f6964d92436323738313134662d636537322d353165392d616238612d333732336539656533373030ac636f6e74726f6c5f6b696e64ad70617573655f6c696e65616765b07365727665725f77617465726d61726b0aad6a6f75726e616c5f65706f6368d92430316132616532642d643962392d373937372d626237332d613036396363653633343632a6726561736f6eb570617573656420627920757023313a2061756469748ea56576656e74af496e67657374696f6e506175736564a86576656e745f6964d92431303237303465352d633935322d353263352d626437332d633564613130373239366338ab6f636375727265645f6174d7ffad84a7806b2ea351a6736f75726365af746573745f33353837386536363735ac736f757263655f7461626c65a36c6f67a6646576696365a767617465776179aa6c696e656167655f696404ad73746174655f76657273696f6ecf00066378638dd12da4686f6c64a86f70657261746f72a5686f6c647391a86f70657261746f72a6726561736f6eb570617573656420627920757023313a206175646974ab7374616765645f726f777300ac7374616765645f627974657300b07365727665725f77617465726d61726b0aa9646f776e6c696e6b7390');


INSERT INTO tidegate.schema_reviews OVERRIDING SYSTEM VALUE VALUES
	(1, 2, 'counters', 'f5949ac6948f2f50517595a251b8e06d80c1f56acb0143afc3655327f6cde541', '{"kind": "rows", "columns": [{"name": "id", "not_null": true, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "n", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "INTEGER"}], "inferred": false, "schema_hash": "642c0728fd02b52717bfab7d7fe56edaddd703c4800ef0e125080d6c04175897", "declared_types": {}}', 'ambiguous', 'approved', 2, '{"table": "counters", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null}, {"name": "n", "type": "bigint", "source": "n", "affinity": "INTEGER", "spelling": null}], "ignored": []}', '2026-12-25 17:09:29.529706+00', '2026-12-25 17:09:29.678197+00', 'up#1', NULL),
	(2, 2, 'samples', '671e1dcc6563932d493a541062ea9c6bc214af2ebc3963cd032c5e02390c43a8', '{"kind": "telemetry", "columns": [{"name": "volts", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": ""}], "inferred": true, "schema_hash": "ec2a732ca7f1ca198210e1ab2d29c2c805fb6e5b308c2633c0143786b84ab0d1", "declared_types": {}}', 'ambiguous', 'approved', 2, '{"table": "samples", "columns": [{"name": "volts", "type": "double precision", "source": "volts", "affinity": "", "spelling": null}], "ignored": []}', '2026-12-25 17:09:29.529706+00', '2026-12-25 17:09:29.819957+00', 'up#1', NULL),
	(3, 2, 'bulk', '32199a12af1d0ac81d99e4d26d82b975fe9117c7b1dcfd35d802ae797ed0e0d1', '{"kind": "rows", "columns": [{"name": "id", "not_null": true, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "n", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "INTEGER"}], "inferred": false, "schema_hash": "26382105551a82bc5f0acb1705dbef3eaf8ac4c59f847133ef42f5458adcc113", "declared_types": {}}', 'ambiguous', 'queued', 1, NULL, '2026-12-25 17:09:30.084307+00', NULL, NULL, NULL),
	(6, 1, 'orders', '1f65377dbf4055a862049f7a7ebb3d656c620eb7e668b8f2fed886a33fd1d134', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "inferred": false, "schema_hash": "0db47bac7b22fa56385b122f63251c641db2a54b9ca38d1623becd967147699a", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'queued', 1, NULL, '2026-12-25 17:09:30.249338+00', NULL, NULL, NULL),
	(7, 1, 'parts', 'e179bed1bf11a8a5ba221725c7ddc252c9167dd47186d28bf7c7bf074dc1d3ab', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "inferred": false, "schema_hash": "dcfbc13ac793b04b6ed4905393c1c5c778d98261f31d49bd0faf535caad42f71", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "parts", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null}], "ignored": []}', '2026-12-25 17:09:30.249338+00', '2026-12-25 17:09:30.905401+00', 'up#1', NULL),
	(5, 1, 'notes', '72031440a43602fb8ae593e5dfc2957e974b431a4b550ba23b88504feb736646', '{"kind": "rows", "columns": [{"name": "id", "not_null": true, "pk_ordinal": 2, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": true, "pk_ordinal": 1, "decl_type_affinity": "TEXT"}], "inferred": false, "schema_hash": "06971c897445c97e850a2a4fe3388fd065a4a8349290a2de1ee5d73d6d3c02ac", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "notes", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null}], "ignored": []}', '2026-12-25 17:09:30.249338+00', '2026-12-25 17:09:30.994922+00', 'up#1', NULL),
	(4, 1, 'log', 'a71fab7c77174c20a756f0bdc83e3357b9d93088dba2d2b72c1494d62fe75d0f', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "inferred": false, "schema_hash": "8e6bffe203ce58129ff2d9e2e39f5a772cb881a410f1f57b3b616fd7c8d5f409", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "log", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null}], "ignored": []}', '2026-12-25 17:09:30.210461+00', '2026-12-25 17:09:31.082923+00', 'up#1', NULL),
	(9, 1, 'sites', '4d28f174f1cd97c40ce36292cd6709e7b751bdd3cfc388f0275606423306d78e', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "inferred": false, "schema_hash": "bac352d8b50d9ff0e20aca5eb83feba1025e53eca95729e9fcee6b473ee11ebd", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "sites", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null}], "ignored": []}', '2026-12-25 17:09:30.249338+00', '2026-12-25 17:09:31.166961+00', 'up#1', NULL),
	(8, 1, 'readings', 'cdf6c2f41cfe0c58cdc27e8091caf559a087c9c44708196e8cca8eba8767e3fc', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "taken", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "NUMERIC"}, {"name": "celsius", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "REAL"}, {"name": "count", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}, {"name": "raw", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "BLOB"}], "inferred": false, "schema_hash": "a56d983bdaeff01a3454ff761ac9a9ab9a37a16892b633e13390bbb5ca24ebff", "declared_types": {"id": "INTEGER", "raw": "BLOB", "count": "INTEGER", "label": "TEXT", "taken": "DATETIME", "celsius": "REAL"}}', 'ambiguous', 'approved', 2, '{"table": "readings", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null}, {"name": "taken", "type": "timestamp", "source": "taken", "affinity": "NUMERIC", "spelling": {"zone": "", "separator": " ", "fraction_digits": 0}}, {"name": "celsius", "type": "double precision", "source": "celsius", "affinity": "REAL", "spelling": null}, {"name": "count", "type": "bigint", "source": "count", "affinity": "INTEGER", "spelling": null}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null}, {"name": "raw", "type": "bytea", "source": "raw", "affinity": "BLOB", "spelling": null}], "ignored": []}', '2026-12-25 17:09:30.249338+00', '2026-12-25 17:09:30.804582+00', 'up#1', NULL);


INSERT INTO tidegate.source_leases VALUES
	(1, '', 1, '2026-12-25 17:09:37.857258+00'),
	(2, '', 1, '2026-12-25 17:09:37.857258+00');


INSERT INTO tidegate.source_metrics VALUES
	(2, '2026-12-25 17:09:20+00', 'bytes_parsed', 1233),
	(2, '2026-12-25 17:09:20+00', 'bytes_received', 1233),
	(2, '2026-12-25 17:09:20+00', 'latency_seconds', 0.2053999900817871),
	(2, '2026-12-25 17:09:20+00', 'latency_seconds_max', 0.10269999504089355),
	(2, '2026-12-25 17:09:20+00', 'messages_parsed', 2),
	(2, '2026-12-25 17:09:20+00', 'messages_received', 2),
	(2, '2026-12-25 17:09:20+00', 'rows_staged', 4),
	(2, '2026-12-25 17:09:20+00', 'rows_mirrored', 4),
	(1, '2026-12-25 17:09:20+00', 'bytes_parsed', 1083),
	(1, '2026-12-25 17:09:20+00', 'bytes_received', 1083),
	(1, '2026-12-25 17:09:20+00', 'latency_seconds', 0.025403976440429688),
	(1, '2026-12-25 17:09:20+00', 'latency_seconds_max', 0.025403976440429688),
	(1, '2026-12-25 17:09:20+00', 'messages_parsed', 1),
	(1, '2026-12-25 17:09:20+00', 'messages_received', 1),
	(2, '2026-12-25 17:09:30+00', 'rows_mirrored', 2),
	(1, '2026-12-25 17:09:30+00', 'bytes_parsed', 12588),
	(1, '2026-12-25 17:09:30+00', 'bytes_received', 12588),
	(1, '2026-12-25 17:09:30+00', 'latency_seconds', 0.5023276805877686),
	(1, '2026-12-25 17:09:30+00', 'latency_seconds_max', 0.06801271438598633),
	(1, '2026-12-25 17:09:30+00', 'messages_parsed', 11),
	(1, '2026-12-25 17:09:30+00', 'messages_received', 11),
	(2, '2026-12-25 17:09:30+00', 'rows_staged', 60),
	(1, '2026-12-25 17:09:30+00', 'in_flight_bytes_max', 9553),
	(2, '2026-12-25 17:09:30+00', 'in_flight_bytes_max', 1943),
	(2, '2026-12-25 17:09:30+00', 'messages_rejected:lineage_over_capacity', 1),
	(2, '2026-12-25 17:09:30+00', 'bytes_parsed', 9794),
	(2, '2026-12-25 17:09:30+00', 'bytes_received', 11205),
	(2, '2026-12-25 17:09:30+00', 'bytes_rejected', 1411),
	(2, '2026-12-25 17:09:30+00', 'latency_seconds', 0.381239652633667),
	(2, '2026-12-25 17:09:30+00', 'latency_seconds_max', 0.07120752334594727),
	(2, '2026-12-25 17:09:30+00', 'messages_parsed', 15),
	(2, '2026-12-25 17:09:30+00', 'messages_received', 17),
	(2, '2026-12-25 17:09:30+00', 'messages_rejected', 2),
	(2, '2026-12-25 17:09:30+00', 'messages_rejected:invalid_json', 1),
	(2, '2026-12-25 17:09:30+00', 'halted_seconds', 0.0020449439999765673),
	(1, '2026-12-25 17:09:30+00', 'rows_mirrored', 57),
	(1, '2026-12-25 17:09:30+00', 'rows_staged', 63);


INSERT INTO tidegate.source_states VALUES
	(1, 1800, NULL, 0, 0, 0, NULL),
	(2, 1879, NULL, 0, 0, 0, NULL);


INSERT INTO tidegate.sources OVERRIDING SYSTEM VALUE VALUES
	(1, 'test_35878e6675', '{"tables": {"orders": {"resume_threshold_percent": null, "max_pending_rows_per_lineage": 9, "max_pending_bytes_per_lineage": null}}, "in_flight_bytes": 10000000, "messages_per_second": null, "incoming_queue_bytes": 50000000, "allow_additive_continue": false, "resume_threshold_percent": 80, "max_pending_bytes_per_source": 21474836480, "max_pending_rows_per_lineage": 100000, "materialization_failure_limit": 5, "max_pending_bytes_per_lineage": 1073741824}', true, 'tidegate-d860c8d2facd9830d896956dc96fd519', '2026-12-25 17:09:29.132848+00', NULL),
	(2, 'test_a8805e4aa3', '{"tables": {"bulk": {"resume_threshold_percent": null, "max_pending_rows_per_lineage": 5, "max_pending_bytes_per_lineage": null}}, "in_flight_bytes": 10000000, "messages_per_second": null, "incoming_queue_bytes": 50000000, "allow_additive_continue": false, "resume_threshold_percent": 80, "max_pending_bytes_per_source": 21474836480, "max_pending_rows_per_lineage": 100000, "materialization_failure_limit": 5, "max_pending_bytes_per_lineage": 1073741824}', true, 'tidegate-9cf4b12c3a91e21a61acff2724e9534a', '2026-12-25 17:09:29.25291+00', NULL);


INSERT INTO tidegate.staged_batches OVERRIDING SYSTEM VALUE VALUES
	(3, 3, 3, 1, false, NULL, 10, 1346, '2026-12-25 17:09:30.084307+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132616532642d643935332d373836332d386532342d616263313137393130333435222c20226a6f75726e616c5f65706f6368223a202230316132616532642d643935332d373664362d613863622d386130626531333836313532222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a20312c20226c6173745f636f6d6d69745f736571223a2031302c2022726f7773223a205b7b22636f6d6d69745f736571223a20312c20226f70223a2022696e73657274222c2022706b223a207b226964223a20307d2c2022726f77223a207b226964223a20302c20226e223a20307d7d2c207b22636f6d6d69745f736571223a20322c20226f70223a2022696e73657274222c2022706b223a207b226964223a20317d2c2022726f77223a207b226964223a20312c20226e223a20317d7d2c207b22636f6d6d69745f736571223a20332c20226f70223a2022696e73657274222c2022706b223a207b226964223a20327d2c2022726f77223a207b226964223a20322c20226e223a20347d7d2c207b22636f6d6d69745f736571223a20342c20226f70223a2022696e73657274222c2022706b223a207b226964223a20337d2c2022726f77223a207b226964223a20332c20226e223a20397d7d2c207b22636f6d6d69745f736571223a20352c20226f70223a2022696e73657274222c2022706b223a207b226964223a20347d2c2022726f77223a207b226964223a20342c20226e223a2031367d7d2c207b22636f6d6d69745f736571223a20362c20226f70223a2022696e73657274222c2022706b223a207b226964223a20357d2c2022726f77223a207b226964223a20352c20226e223a2032357d7d2c207b22636f6d6d69745f736571223a20372c20226f70223a2022696e73657274222c2022706b223a207b226964223a20367d2c2022726f77223a207b226964223a20362c20226e223a2033367d7d2c207b22636f6d6d69745f736571223a20382c20226f70223a2022696e73657274222c2022706b223a207b226964223a20377d2c2022726f77223a207b226964223a20372c20226e223a2034397d7d2c207b22636f6d6d69745f736571223a20392c20226f70223a2022696e73657274222c2022706b223a207b226964223a20387d2c2022726f77223a207b226964223a20382c20226e223a2036347d7d2c207b22636f6d6d69745f736571223a2031302c20226f70223a2022696e73657274222c2022706b223a207b226964223a20397d2c2022726f77223a207b226964223a20392c20226e223a2038317d7d5d7d'),
	(6, 6, 6, 1, false, NULL, 10, 1357, '2026-12-25 17:09:30.249338+00', '\x7b22666f726d61745f76657273696f6e223a312c22636170747572655f7374726174656779223a2273716c6974655f726f775f62617463685f7631222c2262617463685f6964223a2230316132616532642d643962652d373131352d393163652d313136346138393839346437222c226a6f75726e616c5f65706f6368223a2230316132616532642d643962642d373166612d383233642d643866306362353966613138222c22707265765f636f6d6d69745f736571223a302c2266697273745f636f6d6d69745f736571223a312c226c6173745f636f6d6d69745f736571223a31302c22736e617073686f745f636f6d706c657465223a747275652c22736f757263655f7461626c65223a226f7264657273222c22736368656d615f68617368223a2230646234376261633762323266613536333835623132326636333235316336343164623261353462396361333864313632336265636439363731343736393961222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a226f7264657273222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d2c22726f7773223a5b7b22636f6d6d69745f736571223a312c226f70223a22696e73657274222c22706b223a7b226964223a317d2c22726f77223a7b226964223a312c226c6162656c223a222331227d7d2c7b22636f6d6d69745f736571223a322c226f70223a22696e73657274222c22706b223a7b226964223a327d2c22726f77223a7b226964223a322c226c6162656c223a222332227d7d2c7b22636f6d6d69745f736571223a332c226f70223a22696e73657274222c22706b223a7b226964223a337d2c22726f77223a7b226964223a332c226c6162656c223a222333227d7d2c7b22636f6d6d69745f736571223a342c226f70223a22696e73657274222c22706b223a7b226964223a347d2c22726f77223a7b226964223a342c226c6162656c223a222334227d7d2c7b22636f6d6d69745f736571223a352c226f70223a22696e73657274222c22706b223a7b226964223a357d2c22726f77223a7b226964223a352c226c6162656c223a222335227d7d2c7b22636f6d6d69745f736571223a362c226f70223a22696e73657274222c22706b223a7b226964223a367d2c22726f77223a7b226964223a362c226c6162656c223a222336227d7d2c7b22636f6d6d69745f736571223a372c226f70223a22696e73657274222c22706b223a7b226964223a377d2c22726f77223a7b226964223a372c226c6162656c223a222337227d7d2c7b22636f6d6d69745f736571223a382c226f70223a22696e73657274222c22706b223a7b226964223a387d2c22726f77223a7b226964223a382c226c6162656c223a222338227d7d2c7b22636f6d6d69745f736571223a392c226f70223a22696e73657274222c22706b223a7b226964223a397d2c22726f77223a7b226964223a392c226c6162656c223a222339227d7d2c7b22636f6d6d69745f736571223a31302c226f70223a22696e73657274222c22706b223a7b226964223a31307d2c22726f77223a7b226964223a31302c226c6162656c223a22233130227d7d5d7d'),
	(10, 3, 3, 1, false, NULL, 10, 1390, '2026-12-25 17:09:30.261114+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132616532642d643964332d376165372d386431302d616538396363353065373263222c20226a6f75726e616c5f65706f6368223a202230316132616532642d643935332d373664362d613863622d386130626531333836313532222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2031312c20226c6173745f636f6d6d69745f736571223a2032302c2022726f7773223a205b7b22636f6d6d69745f736571223a2031312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031307d2c2022726f77223a207b226964223a2031302c20226e223a203130307d7d2c207b22636f6d6d69745f736571223a2031322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031317d2c2022726f77223a207b226964223a2031312c20226e223a203132317d7d2c207b22636f6d6d69745f736571223a2031332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031327d2c2022726f77223a207b226964223a2031322c20226e223a203134347d7d2c207b22636f6d6d69745f736571223a2031342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031337d2c2022726f77223a207b226964223a2031332c20226e223a203136397d7d2c207b22636f6d6d69745f736571223a2031352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031347d2c2022726f77223a207b226964223a2031342c20226e223a203139367d7d2c207b22636f6d6d69745f736571223a2031362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031357d2c2022726f77223a207b226964223a2031352c20226e223a203232357d7d2c207b22636f6d6d69745f736571223a2031372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031367d2c2022726f77223a207b226964223a2031362c20226e223a203235367d7d2c207b22636f6d6d69745f736571223a2031382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031377d2c2022726f77223a207b226964223a2031372c20226e223a203238397d7d2c207b22636f6d6d69745f736571223a2031392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031387d2c2022726f77223a207b226964223a2031382c20226e223a203332347d7d2c207b22636f6d6d69745f736571223a2032302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031397d2c2022726f77223a207b226964223a2031392c20226e223a203336317d7d5d7d'),
	(11, 3, 3, 1, false, NULL, 10, 1390, '2026-12-25 17:09:30.474731+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132616532642d646164622d376132322d623130662d313061313939613732623438222c20226a6f75726e616c5f65706f6368223a202230316132616532642d643935332d373664362d613863622d386130626531333836313532222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2032312c20226c6173745f636f6d6d69745f736571223a2033302c2022726f7773223a205b7b22636f6d6d69745f736571223a2032312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032307d2c2022726f77223a207b226964223a2032302c20226e223a203430307d7d2c207b22636f6d6d69745f736571223a2032322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032317d2c2022726f77223a207b226964223a2032312c20226e223a203434317d7d2c207b22636f6d6d69745f736571223a2032332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032327d2c2022726f77223a207b226964223a2032322c20226e223a203438347d7d2c207b22636f6d6d69745f736571223a2032342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032337d2c2022726f77223a207b226964223a2032332c20226e223a203532397d7d2c207b22636f6d6d69745f736571223a2032352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032347d2c2022726f77223a207b226964223a2032342c20226e223a203537367d7d2c207b22636f6d6d69745f736571223a2032362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032357d2c2022726f77223a207b226964223a2032352c20226e223a203632357d7d2c207b22636f6d6d69745f736571223a2032372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032367d2c2022726f77223a207b226964223a2032362c20226e223a203637367d7d2c207b22636f6d6d69745f736571223a2032382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032377d2c2022726f77223a207b226964223a2032372c20226e223a203732397d7d2c207b22636f6d6d69745f736571223a2032392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032387d2c2022726f77223a207b226964223a2032382c20226e223a203738347d7d2c207b22636f6d6d69745f736571223a2033302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032397d2c2022726f77223a207b226964223a2032392c20226e223a203834317d7d5d7d'),
	(12, 3, 3, 1, false, NULL, 10, 1398, '2026-12-25 17:09:30.529803+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132616532642d646231322d373336622d383830392d623263356261646538346365222c20226a6f75726e616c5f65706f6368223a202230316132616532642d643935332d373664362d613863622d386130626531333836313532222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2033312c20226c6173745f636f6d6d69745f736571223a2034302c2022726f7773223a205b7b22636f6d6d69745f736571223a2033312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033307d2c2022726f77223a207b226964223a2033302c20226e223a203930307d7d2c207b22636f6d6d69745f736571223a2033322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033317d2c2022726f77223a207b226964223a2033312c20226e223a203936317d7d2c207b22636f6d6d69745f736571223a2033332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033327d2c2022726f77223a207b226964223a2033322c20226e223a20313032347d7d2c207b22636f6d6d69745f736571223a2033342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033337d2c2022726f77223a207b226964223a2033332c20226e223a20313038397d7d2c207b22636f6d6d69745f736571223a2033352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033347d2c2022726f77223a207b226964223a2033342c20226e223a20313135367d7d2c207b22636f6d6d69745f736571223a2033362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033357d2c2022726f77223a207b226964223a2033352c20226e223a20313232357d7d2c207b22636f6d6d69745f736571223a2033372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033367d2c2022726f77223a207b226964223a2033362c20226e223a20313239367d7d2c207b22636f6d6d69745f736571223a2033382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033377d2c2022726f77223a207b226964223a2033372c20226e223a20313336397d7d2c207b22636f6d6d69745f736571223a2033392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033387d2c2022726f77223a207b226964223a2033382c20226e223a20313434347d7d2c207b22636f6d6d69745f736571223a2034302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033397d2c2022726f77223a207b226964223a2033392c20226e223a20313532317d7d5d7d'),
	(13, 3, 3, 1, false, NULL, 10, 1400, '2026-12-25 17:09:30.584094+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132616532642d646234392d373364362d383732362d303931353230323163646330222c20226a6f75726e616c5f65706f6368223a202230316132616532642d643935332d373664362d613863622d386130626531333836313532222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2034312c20226c6173745f636f6d6d69745f736571223a2035302c2022726f7773223a205b7b22636f6d6d69745f736571223a2034312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034307d2c2022726f77223a207b226964223a2034302c20226e223a20313630307d7d2c207b22636f6d6d69745f736571223a2034322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034317d2c2022726f77223a207b226964223a2034312c20226e223a20313638317d7d2c207b22636f6d6d69745f736571223a2034332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034327d2c2022726f77223a207b226964223a2034322c20226e223a20313736347d7d2c207b22636f6d6d69745f736571223a2034342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034337d2c2022726f77223a207b226964223a2034332c20226e223a20313834397d7d2c207b22636f6d6d69745f736571223a2034352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034347d2c2022726f77223a207b226964223a2034342c20226e223a20313933367d7d2c207b22636f6d6d69745f736571223a2034362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034357d2c2022726f77223a207b226964223a2034352c20226e223a20323032357d7d2c207b22636f6d6d69745f736571223a2034372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034367d2c2022726f77223a207b226964223a2034362c20226e223a20323131367d7d2c207b22636f6d6d69745f736571223a2034382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034377d2c2022726f77223a207b226964223a2034372c20226e223a20323230397d7d2c207b22636f6d6d69745f736571223a2034392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034387d2c2022726f77223a207b226964223a2034382c20226e223a20323330347d7d2c207b22636f6d6d69745f736571223a2035302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034397d2c2022726f77223a207b226964223a2034392c20226e223a20323430317d7d5d7d'),
	(14, 3, 3, 1, false, NULL, 10, 1400, '2026-12-25 17:09:30.623832+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132616532642d646237332d373138652d383164322d353464613463653066636136222c20226a6f75726e616c5f65706f6368223a202230316132616532642d643935332d373664362d613863622d386130626531333836313532222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2035312c20226c6173745f636f6d6d69745f736571223a2036302c2022726f7773223a205b7b22636f6d6d69745f736571223a2035312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035307d2c2022726f77223a207b226964223a2035302c20226e223a20323530307d7d2c207b22636f6d6d69745f736571223a2035322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035317d2c2022726f77223a207b226964223a2035312c20226e223a20323630317d7d2c207b22636f6d6d69745f736571223a2035332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035327d2c2022726f77223a207b226964223a2035322c20226e223a20323730347d7d2c207b22636f6d6d69745f736571223a2035342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035337d2c2022726f77223a207b226964223a2035332c20226e223a20323830397d7d2c207b22636f6d6d69745f736571223a2035352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035347d2c2022726f77223a207b226964223a2035342c20226e223a20323931367d7d2c207b22636f6d6d69745f736571223a2035362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035357d2c2022726f77223a207b226964223a2035352c20226e223a20333032357d7d2c207b22636f6d6d69745f736571223a2035372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035367d2c2022726f77223a207b226964223a2035362c20226e223a20333133367d7d2c207b22636f6d6d69745f736571223a2035382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035377d2c2022726f77223a207b226964223a2035372c20226e223a20333234397d7d2c207b22636f6d6d69745f736571223a2035392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035387d2c2022726f77223a207b226964223a2035382c20226e223a20333336347d7d2c207b22636f6d6d69745f736571223a2036302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035397d2c2022726f77223a207b226964223a2035392c20226e223a20333438317d7d5d7d'),
	(15, 7, 7, 1, false, NULL, 3, 829, '2026-12-25 17:09:31.428049+00', '\x7b22666f726d61745f76657273696f6e223a312c22636170747572655f7374726174656779223a2273716c6974655f726f775f62617463685f7631222c2262617463685f6964223a2230316132616532642d646539342d373462322d383363622d383139363233323636653131222c226a6f75726e616c5f65706f6368223a2230316132616532642d643962652d373033352d393038622d653761653339316635653264222c22707265765f636f6d6d69745f736571223a31302c2266697273745f636f6d6d69745f736571223a31312c226c6173745f636f6d6d69745f736571223a31332c22736f757263655f7461626c65223a227061727473222c22736368656d615f68617368223a2264636662633133616337393362303462366564343930353339336331633563373738643938323631663331643439626430666166353335636161643432663731222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a227061727473222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d2c22726f7773223a5b7b22636f6d6d69745f736571223a31312c226f70223a22696e73657274222c22706b223a7b226964223a31317d2c22726f77223a7b226964223a31312c226c6162656c223a22233131227d7d2c7b22636f6d6d69745f736571223a31322c226f70223a22696e73657274222c22706b223a7b226964223a31327d2c22726f77223a7b226964223a31322c226c6162656c223a22233132227d7d2c7b22636f6d6d69745f736571223a31332c226f70223a22696e73657274222c22706b223a7b226964223a31337d2c22726f77223a7b226964223a31332c226c6162656c223a22233133227d7d5d7d');


INSERT INTO tidegate.tombstones VALUES
	(1, '{"id":2}', 1, 8, '2026-12-25 17:09:30.029378+00');


SELECT pg_catalog.setval('tidegate.api_tokens_id_seq', 1, true);


SELECT pg_catalog.setval('tidegate.audit_log_id_seq', 15, true);


SELECT pg_catalog.setval('tidegate.dead_letters_id_seq', 2, true);


SELECT pg_catalog.setval('tidegate.device_replies_id_seq', 1, false);


SELECT pg_catalog.setval('tidegate.devices_id_seq', 2, true);


SELECT pg_catalog.setval('tidegate.edge_pending_controls_id_seq', 5, true);


SELECT pg_catalog.setval('tidegate.edge_table_lineages_id_seq', 9, true);


SELECT pg_catalog.setval('tidegate.outbox_id_seq', 43, true);


SELECT pg_catalog.setval('tidegate.schema_observations_id_seq', 1, false);


SELECT pg_catalog.setval('tidegate.schema_reviews_id_seq', 9, true);


SELECT pg_catalog.setval('tidegate.sources_id_seq', 2, true);


SELECT pg_catalog.setval('tidegate.staged_batches_id_seq', 15, true);


ALTER TABLE ONLY test_35878e6675.notes
    ADD CONSTRAINT _tg_0f5cd624d5b09217 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_35878e6675.log
    ADD CONSTRAINT _tg_3ed879c3fc6f7459 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_35878e6675.sites
    ADD CONSTRAINT _tg_7108da82e1d35df4 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_35878e6675.readings
    ADD CONSTRAINT _tg_dfca4897f3dca370 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_35878e6675.parts
    ADD CONSTRAINT _tg_e99d6432d97b244a PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_a8805e4aa3.counters
    ADD CONSTRAINT _tg_61fceb7bc484d786 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_a8805e4aa3.samples
    ADD CONSTRAINT _tg_c805451bbb9c971c PRIMARY KEY (_device, _key);


ALTER TABLE ONLY tidegate.api_tokens
    ADD CONSTRAINT api_tokens_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.api_tokens
    ADD CONSTRAINT api_tokens_secret_hash_key UNIQUE (secret_hash);


ALTER TABLE ONLY tidegate.audit_log
    ADD CONSTRAINT audit_log_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.chores
    ADD CONSTRAINT chores_pkey PRIMARY KEY (name);


ALTER TABLE ONLY tidegate.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.dead_letters
    ADD CONSTRAINT dead_letters_source_id_digest_key UNIQUE (source_id, digest);


ALTER TABLE ONLY tidegate.device_replies
    ADD CONSTRAINT device_replies_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.device_statuses
    ADD CONSTRAINT device_statuses_pkey PRIMARY KEY (device_id);


ALTER TABLE ONLY tidegate.devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.devices
    ADD CONSTRAINT devices_source_id_name_key UNIQUE (source_id, name);


ALTER TABLE ONLY tidegate.devices
    ADD CONSTRAINT devices_username_key UNIQUE (username);


ALTER TABLE ONLY tidegate.edge_pending_controls
    ADD CONSTRAINT edge_pending_controls_control_id_key UNIQUE (control_id);


ALTER TABLE ONLY tidegate.edge_pending_controls
    ADD CONSTRAINT edge_pending_controls_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.edge_table_lineages
    ADD CONSTRAINT edge_table_lineages_device_id_source_table_key UNIQUE (device_id, source_table);


ALTER TABLE ONLY tidegate.edge_table_lineages
    ADD CONSTRAINT edge_table_lineages_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");


ALTER TABLE ONLY tidegate.heartbeats
    ADD CONSTRAINT heartbeats_pkey PRIMARY KEY (role, instance);


ALTER TABLE ONLY tidegate.ingress_positions
    ADD CONSTRAINT ingress_positions_pkey PRIMARY KEY (source_id, partition);


ALTER TABLE ONLY tidegate.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


ALTER TABLE ONLY tidegate.mirror_tables
    ADD CONSTRAINT mirror_tables_pkey PRIMARY KEY (source_id, name);


ALTER TABLE ONLY tidegate.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.outranked_epochs
    ADD CONSTRAINT outranked_epochs_pkey PRIMARY KEY (lineage_id, journal_epoch);


ALTER TABLE ONLY tidegate.schema_observations
    ADD CONSTRAINT schema_observations_device_id_source_table_schema_hash_key UNIQUE (device_id, source_table, schema_hash);


ALTER TABLE ONLY tidegate.schema_observations
    ADD CONSTRAINT schema_observations_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.schema_reviews
    ADD CONSTRAINT schema_reviews_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.schema_reviews
    ADD CONSTRAINT schema_reviews_source_id_fingerprint_key UNIQUE (source_id, fingerprint);


ALTER TABLE ONLY tidegate.source_leases
    ADD CONSTRAINT source_leases_pkey PRIMARY KEY (source_id);


ALTER TABLE ONLY tidegate.source_metrics
    ADD CONSTRAINT source_metrics_pkey PRIMARY KEY (source_id, bucket, name);


ALTER TABLE ONLY tidegate.source_states
    ADD CONSTRAINT source_states_pkey PRIMARY KEY (source_id);


ALTER TABLE ONLY tidegate.sources
    ADD CONSTRAINT sources_client_id_key UNIQUE (client_id);


ALTER TABLE ONLY tidegate.sources
    ADD CONSTRAINT sources_name_key UNIQUE (name);


ALTER TABLE ONLY tidegate.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.staged_batches
    ADD CONSTRAINT staged_batches_pkey PRIMARY KEY (lineage_id, id);


ALTER TABLE ONLY tidegate.tombstones
    ADD CONSTRAINT tombstones_pkey PRIMARY KEY (lineage_id, key);


CREATE INDEX _tg_c805451bbb9c971c_time ON test_a8805e4aa3.samples USING btree (_device, _ts);


CREATE INDEX audit_log_source_id_idx ON tidegate.audit_log USING btree (source, id);


CREATE INDEX batch_ledger_accepted_at_idx ON tidegate.batch_ledger USING btree (accepted_at);


CREATE INDEX batch_ledger_lineage_id_epoch_rank_last_seq_idx ON tidegate.batch_ledger USING btree (lineage_id, epoch_rank, last_seq);


CREATE INDEX dead_letters_last_seen_at_idx ON tidegate.dead_letters USING btree (last_seen_at);


CREATE INDEX dead_letters_source_id_id_idx ON tidegate.dead_letters USING btree (source_id, id);


CREATE INDEX device_replies_device_id_request_id_idx ON tidegate.device_replies USING btree (device_id, request_id);


CREATE INDEX edge_pending_controls_closed_at_idx ON tidegate.edge_pending_controls USING btree (closed_at) WHERE (closed_at IS NOT NULL);


CREATE INDEX edge_pending_controls_device_id_source_table_id_idx ON tidegate.edge_pending_controls USING btree (device_id, source_table, id);


CREATE UNIQUE INDEX edge_pending_controls_one_open ON tidegate.edge_pending_controls USING btree (device_id, source_table) WHERE (closed_at IS NULL);


CREATE INDEX edge_table_lineages_behind ON tidegate.edge_table_lineages USING btree (source_id) WHERE ((staged_batches > 0) OR (status = 'paused'::text));


CREATE INDEX edge_table_lineages_source_id_source_table_idx ON tidegate.edge_table_lineages USING btree (source_id, source_table) WHERE (source_id IS NOT NULL);


CREATE INDEX events_of_note ON tidegate.events USING btree ("position") WHERE (type <> 'integration.edge_export_segment.materialized.v1'::text);


CREATE INDEX events_source_device_position_idx ON tidegate.events USING btree (source, device, "position");


CREATE INDEX schema_reviews_source_id_source_table_idx ON tidegate.schema_reviews USING btree (source_id, source_table);


CREATE INDEX staged_batches_review_id_id_idx ON tidegate.staged_batches USING btree (review_id, id) WHERE (review_id IS NOT NULL);


CREATE INDEX tombstones_deleted_at_idx ON tidegate.tombstones USING btree (deleted_at);


ALTER TABLE ONLY tidegate.api_tokens
    ADD CONSTRAINT api_tokens_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.dead_letters
    ADD CONSTRAINT dead_letters_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.device_replies
    ADD CONSTRAINT device_replies_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.device_statuses
    ADD CONSTRAINT device_statuses_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.devices
    ADD CONSTRAINT devices_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.edge_pending_controls
    ADD CONSTRAINT edge_pending_controls_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.edge_table_lineages
    ADD CONSTRAINT edge_table_lineages_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.ingress_positions
    ADD CONSTRAINT ingress_positions_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.mirror_tables
    ADD CONSTRAINT mirror_tables_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.outranked_epochs
    ADD CONSTRAINT outranked_epochs_lineage_id_fkey FOREIGN KEY (lineage_id) REFERENCES tidegate.edge_table_lineages(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.schema_observations
    ADD CONSTRAINT schema_observations_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.schema_reviews
    ADD CONSTRAINT schema_reviews_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.source_leases
    ADD CONSTRAINT source_leases_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.source_metrics
    ADD CONSTRAINT source_metrics_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.source_states
    ADD CONSTRAINT source_states_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.staged_batches
    ADD CONSTRAINT staged_batches_lineage_id_fkey FOREIGN KEY (lineage_id) REFERENCES tidegate.edge_table_lineages(id) ON DELETE CASCADE;


GRANT ALL ON FUNCTION public.pg_stat_statements_reset(userid oid, dbid oid, queryid bigint, minmax_only boolean) TO tidegate;


-- PostgreSQL database dump complete
