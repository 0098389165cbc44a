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

CREATE SCHEMA test_676382c3ec;


CREATE SCHEMA test_b07662b23f;


CREATE SCHEMA test_ba25bed876;


CREATE SCHEMA tidegate;


CREATE FUNCTION tidegate.create_views(source_name text) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    source tidegate.sources;
    wanted record;
    chosen text;
    made text[] := '{}';
BEGIN
    SELECT * INTO STRICT source FROM tidegate.sources WHERE name = source_name;
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = source_name) THEN
        EXECUTE format('CREATE SCHEMA %I', source_name);
    END IF;
    FOR wanted IN SELECT * FROM (VALUES
        ('_devices', $$
            SELECT d.name COLLATE "C" AS _device, d.labels, c.last_seen_at, c.is_offline,
                   c.agent_version, d.created_at, d.revoked_at
            FROM tidegate.devices d,
                 LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) c
            WHERE d.source_id = %s AND d.deleted_at IS NULL $$),
        ('_tables', $$
            SELECT d.name COLLATE "C" AS _device, l.source_table,
                   l.mirror_tables[cardinality(l.mirror_tables)] AS mirror_table,
                   c.last_seen_at, c.is_offline, l.last_batch_at, l.staged_rows,
                   (SELECT staged_at FROM tidegate.staged_batches WHERE lineage_id = l.id
                    ORDER BY id LIMIT 1) AS oldest_staged_at,
                   (said.report ->> 'buffered_rows')::bigint AS buffered_rows,
                   ARRAY(SELECT jsonb_object_keys(l.holds) ORDER BY 1) AS holds,
                   jsonb_array_length(
                       jsonb_path_query_array(l.gaps, '$[*] ? (@.acknowledged_at == null)'))
                       AS open_gaps,
                   l.gaps, coalesce(said.report ->> 'capture_error', said.condition) AS device_fault,
                   l.generation
            FROM tidegate.devices d
            CROSS JOIN LATERAL (
                SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) c
            JOIN tidegate.edge_table_lineages l ON l.device_id = d.id
            LEFT JOIN LATERAL (
                SELECT jsonb_path_query_first(tables, '$[*] ? (@.source_table == $name)', named)
                           AS report,
                       jsonb_path_query_first(conditions,
                           '$[*] ? (@.source_table == $name || @.source_table == null)', named)
                           ->> 'kind' AS condition
                FROM tidegate.device_statuses, jsonb_build_object('name', l.source_table) AS named
                WHERE device_id = d.id) AS said ON true
            WHERE d.source_id = %s AND d.deleted_at IS NULL $$)) AS views (name, query)
    LOOP
        chosen := wanted.name;
        WHILE EXISTS (SELECT FROM tidegate.mirror_tables
                      WHERE source_id = source.id AND name = chosen)
           OR chosen <> ALL (source.views)
          AND to_regclass(format('%I.%I', source_name, chosen)) IS NOT NULL
        LOOP
            chosen := '_tidegate' || chosen;
        END LOOP;
        EXECUTE format('CREATE OR REPLACE VIEW %I.%I WITH (security_barrier) AS %s',
                       source_name, chosen, format(wanted.query, source.id));
        made := made || chosen;
    END LOOP;
    UPDATE tidegate.sources SET views = made WHERE id = source.id;
END
$_$;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE tidegate.device_statuses (
    device_id bigint NOT NULL,
    reported_at timestamp with time zone NOT NULL,
    tables jsonb NOT NULL,
    conditions jsonb DEFAULT '[]'::jsonb NOT NULL,
    identity jsonb DEFAULT '{}'::jsonb NOT NULL,
    lists_every_table boolean DEFAULT false NOT NULL,
    other_fields jsonb,
    status_interval double precision DEFAULT 60 NOT NULL,
    agent_version text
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
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    enrolment text,
    enrolment_key_hash bytea,
    CONSTRAINT devices_enrolment_check CHECK ((enrolment = ANY (ARRAY['imported'::text, 'replaced'::text, 'enrolled'::text]))),
    CONSTRAINT devices_name_check CHECK ((name ~ '^[A-Za-z0-9_-]{1,63}$'::text))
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
    generation integer DEFAULT 1 NOT NULL,
    generation_began_at timestamp with time zone,
    bookmark text,
    boundaries jsonb DEFAULT '[]'::jsonb NOT NULL,
    gaps jsonb DEFAULT '[]'::jsonb NOT NULL,
    every_change boolean DEFAULT false NOT NULL,
    CONSTRAINT edge_table_lineages_check CHECK (((staged_batches > 0) OR ((staged_rows = 0) AND (staged_bytes = 0)))),
    CONSTRAINT edge_table_lineages_check1 CHECK (((holds ? 'schema_review'::text) = (awaited_reviews <> '{}'::bigint[]))),
    CONSTRAINT edge_table_lineages_kind_check CHECK ((kind = ANY (ARRAY['rows'::text, 'telemetry'::text]))),
    CONSTRAINT edge_table_lineages_staged_batches_check CHECK ((staged_batches >= 0)),
    CONSTRAINT edge_table_lineages_staged_bytes_check CHECK ((staged_bytes >= 0)),
    CONSTRAINT edge_table_lineages_staged_rows_check CHECK ((staged_rows >= 0))
)
WITH (fillfactor='60');


CREATE TABLE tidegate.sources (
    id integer NOT NULL,
    name text NOT NULL,
    policy jsonb DEFAULT '{}'::jsonb NOT NULL,
    enabled boolean DEFAULT true NOT NULL,
    client_id text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    deleted_at timestamp with time zone,
    views text[] DEFAULT '{}'::text[] NOT NULL,
    CONSTRAINT sources_name_check CHECK ((name ~ '^[A-Za-z0-9_-]{1,63}$'::text))
);


CREATE VIEW tidegate.device_contacts AS
 SELECT d.id AS device_id,
    d.source_id,
    heard.last_seen_at,
    heard.offline_after_seconds,
    heard.agent_version,
    COALESCE((heard.last_seen_at < (now() - (heard.offline_after_seconds * '00:00:01'::interval))), false) AS is_offline
   FROM tidegate.devices d,
    LATERAL ( SELECT GREATEST(t.reported_at, ( SELECT max(edge_table_lineages.last_batch_at) AS max
                   FROM tidegate.edge_table_lineages
                  WHERE (edge_table_lineages.device_id = d.id))) AS last_seen_at,
            GREATEST(COALESCE(((s.policy ->> 'offline_after_seconds'::text))::double precision, (180)::double precision), ((3)::double precision * t.status_interval)) AS offline_after_seconds,
            t.agent_version
           FROM (tidegate.sources s
             LEFT JOIN tidegate.device_statuses t ON ((t.device_id = d.id)))
          WHERE (s.id = d.source_id)
         LIMIT 1) heard;


CREATE VIEW test_676382c3ec._devices WITH (security_barrier='true') AS
 SELECT (d.name COLLATE "C") AS _device,
    d.labels,
    c.last_seen_at,
    c.is_offline,
    c.agent_version,
    d.created_at,
    d.revoked_at
   FROM tidegate.devices d,
    LATERAL ( SELECT device_contacts.device_id,
            device_contacts.source_id,
            device_contacts.last_seen_at,
            device_contacts.offline_after_seconds,
            device_contacts.agent_version,
            device_contacts.is_offline
           FROM tidegate.device_contacts
          WHERE (device_contacts.device_id = d.id)
         LIMIT 1) c
  WHERE ((d.source_id = 3) AND (d.deleted_at IS NULL));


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


CREATE VIEW test_676382c3ec._tables WITH (security_barrier='true') AS
 SELECT (d.name COLLATE "C") AS _device,
    l.source_table,
    l.mirror_tables[cardinality(l.mirror_tables)] AS mirror_table,
    c.last_seen_at,
    c.is_offline,
    l.last_batch_at,
    l.staged_rows,
    ( SELECT staged_batches.staged_at
           FROM tidegate.staged_batches
          WHERE (staged_batches.lineage_id = l.id)
          ORDER BY staged_batches.id
         LIMIT 1) AS oldest_staged_at,
    ((said.report ->> 'buffered_rows'::text))::bigint AS buffered_rows,
    ARRAY( SELECT jsonb_object_keys(l.holds) AS jsonb_object_keys
          ORDER BY (jsonb_object_keys(l.holds))) AS holds,
    jsonb_array_length(jsonb_path_query_array(l.gaps, '$[*]?(@."acknowledged_at" == null)'::jsonpath)) AS open_gaps,
    l.gaps,
    COALESCE((said.report ->> 'capture_error'::text), said.condition) AS device_fault,
    l.generation
   FROM (((tidegate.devices d
     CROSS JOIN LATERAL ( SELECT device_contacts.device_id,
            device_contacts.source_id,
            device_contacts.last_seen_at,
            device_contacts.offline_after_seconds,
            device_contacts.agent_version,
            device_contacts.is_offline
           FROM tidegate.device_contacts
          WHERE (device_contacts.device_id = d.id)
         LIMIT 1) c)
     JOIN tidegate.edge_table_lineages l ON ((l.device_id = d.id)))
     LEFT JOIN LATERAL ( SELECT jsonb_path_query_first(device_statuses.tables, '$[*]?(@."source_table" == $"name")'::jsonpath, named.named) AS report,
            (jsonb_path_query_first(device_statuses.conditions, '$[*]?(@."source_table" == $"name" || @."source_table" == null)'::jsonpath, named.named) ->> 'kind'::text) AS condition
           FROM tidegate.device_statuses,
            jsonb_build_object('name', l.source_table) named(named)
          WHERE (device_statuses.device_id = d.id)) said ON (true))
  WHERE ((d.source_id = 3) AND (d.deleted_at IS NULL));


CREATE TABLE test_676382c3ec.customers (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    phone text,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_676382c3ec.customers__history (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    phone text,
    _exact jsonb,
    _mirrored_at timestamp with time zone,
    _epoch integer,
    _seq bigint,
    _schema bigint,
    _key text NOT NULL COLLATE pg_catalog."C",
    _generation integer NOT NULL,
    _op text NOT NULL,
    _reason text NOT NULL,
    _recorded_at timestamp with time zone DEFAULT now() NOT NULL,
    _history_id bigint NOT NULL
);


ALTER TABLE test_676382c3ec.customers__history ALTER COLUMN _history_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME test_676382c3ec.customers__history__history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE test_676382c3ec.notes (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_676382c3ec.sales (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_676382c3ec.sales__history (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _mirrored_at timestamp with time zone,
    _epoch integer,
    _seq bigint,
    _schema bigint,
    _key text NOT NULL COLLATE pg_catalog."C",
    _generation integer NOT NULL,
    _op text NOT NULL,
    _reason text NOT NULL,
    _recorded_at timestamp with time zone DEFAULT now() NOT NULL,
    _history_id bigint NOT NULL
);


ALTER TABLE test_676382c3ec.sales__history ALTER COLUMN _history_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME test_676382c3ec.sales__history__history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE test_676382c3ec.visits (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    at timestamp without time zone,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
)
PARTITION BY RANGE (at);

ALTER TABLE ONLY test_676382c3ec.visits REPLICA IDENTITY FULL;


CREATE TABLE test_676382c3ec.visits__2027 (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    at timestamp without time zone,
    _exact jsonb,
    _generation integer DEFAULT 1 CONSTRAINT visits__generation_not_null NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer CONSTRAINT visits__epoch_not_null NOT NULL,
    _seq bigint CONSTRAINT visits__seq_not_null NOT NULL,
    _schema bigint CONSTRAINT visits__schema_not_null NOT NULL
);

ALTER TABLE ONLY test_676382c3ec.visits__2027 REPLICA IDENTITY FULL;


CREATE TABLE test_676382c3ec.visits__2028 (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    at timestamp without time zone,
    _exact jsonb,
    _generation integer DEFAULT 1 CONSTRAINT visits__generation_not_null NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer CONSTRAINT visits__epoch_not_null NOT NULL,
    _seq bigint CONSTRAINT visits__seq_not_null NOT NULL,
    _schema bigint CONSTRAINT visits__schema_not_null NOT NULL
);

ALTER TABLE ONLY test_676382c3ec.visits__2028 REPLICA IDENTITY FULL;


CREATE TABLE test_676382c3ec.visits__default (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    at timestamp without time zone,
    _exact jsonb,
    _generation integer DEFAULT 1 CONSTRAINT visits__generation_not_null NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer CONSTRAINT visits__epoch_not_null NOT NULL,
    _seq bigint CONSTRAINT visits__seq_not_null NOT NULL,
    _schema bigint CONSTRAINT visits__schema_not_null NOT NULL
);

ALTER TABLE ONLY test_676382c3ec.visits__default REPLICA IDENTITY FULL;


CREATE VIEW test_b07662b23f._devices WITH (security_barrier='true') AS
 SELECT (d.name COLLATE "C") AS _device,
    d.labels,
    c.last_seen_at,
    c.is_offline,
    c.agent_version,
    d.created_at,
    d.revoked_at
   FROM tidegate.devices d,
    LATERAL ( SELECT device_contacts.device_id,
            device_contacts.source_id,
            device_contacts.last_seen_at,
            device_contacts.offline_after_seconds,
            device_contacts.agent_version,
            device_contacts.is_offline
           FROM tidegate.device_contacts
          WHERE (device_contacts.device_id = d.id)
         LIMIT 1) c
  WHERE ((d.source_id = 2) AND (d.deleted_at IS NULL));


CREATE VIEW test_b07662b23f._tables WITH (security_barrier='true') AS
 SELECT (d.name COLLATE "C") AS _device,
    l.source_table,
    l.mirror_tables[cardinality(l.mirror_tables)] AS mirror_table,
    c.last_seen_at,
    c.is_offline,
    l.last_batch_at,
    l.staged_rows,
    ( SELECT staged_batches.staged_at
           FROM tidegate.staged_batches
          WHERE (staged_batches.lineage_id = l.id)
          ORDER BY staged_batches.id
         LIMIT 1) AS oldest_staged_at,
    ((said.report ->> 'buffered_rows'::text))::bigint AS buffered_rows,
    ARRAY( SELECT jsonb_object_keys(l.holds) AS jsonb_object_keys
          ORDER BY (jsonb_object_keys(l.holds))) AS holds,
    jsonb_array_length(jsonb_path_query_array(l.gaps, '$[*]?(@."acknowledged_at" == null)'::jsonpath)) AS open_gaps,
    l.gaps,
    COALESCE((said.report ->> 'capture_error'::text), said.condition) AS device_fault,
    l.generation
   FROM (((tidegate.devices d
     CROSS JOIN LATERAL ( SELECT device_contacts.device_id,
            device_contacts.source_id,
            device_contacts.last_seen_at,
            device_contacts.offline_after_seconds,
            device_contacts.agent_version,
            device_contacts.is_offline
           FROM tidegate.device_contacts
          WHERE (device_contacts.device_id = d.id)
         LIMIT 1) c)
     JOIN tidegate.edge_table_lineages l ON ((l.device_id = d.id)))
     LEFT JOIN LATERAL ( SELECT jsonb_path_query_first(device_statuses.tables, '$[*]?(@."source_table" == $"name")'::jsonpath, named.named) AS report,
            (jsonb_path_query_first(device_statuses.conditions, '$[*]?(@."source_table" == $"name" || @."source_table" == null)'::jsonpath, named.named) ->> 'kind'::text) AS condition
           FROM tidegate.device_statuses,
            jsonb_build_object('name', l.source_table) named(named)
          WHERE (device_statuses.device_id = d.id)) said ON (true))
  WHERE ((d.source_id = 2) AND (d.deleted_at IS NULL));


CREATE TABLE test_b07662b23f.counters (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    n bigint,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_b07662b23f.samples (
    _device text NOT NULL COLLATE pg_catalog."C",
    _ts timestamp with time zone NOT NULL,
    _row_id text,
    volts double precision,
    _exact jsonb,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE VIEW test_ba25bed876._devices WITH (security_barrier='true') AS
 SELECT (d.name COLLATE "C") AS _device,
    d.labels,
    c.last_seen_at,
    c.is_offline,
    c.agent_version,
    d.created_at,
    d.revoked_at
   FROM tidegate.devices d,
    LATERAL ( SELECT device_contacts.device_id,
            device_contacts.source_id,
            device_contacts.last_seen_at,
            device_contacts.offline_after_seconds,
            device_contacts.agent_version,
            device_contacts.is_offline
           FROM tidegate.device_contacts
          WHERE (device_contacts.device_id = d.id)
         LIMIT 1) c
  WHERE ((d.source_id = 1) AND (d.deleted_at IS NULL));


CREATE VIEW test_ba25bed876._tables WITH (security_barrier='true') AS
 SELECT (d.name COLLATE "C") AS _device,
    l.source_table,
    l.mirror_tables[cardinality(l.mirror_tables)] AS mirror_table,
    c.last_seen_at,
    c.is_offline,
    l.last_batch_at,
    l.staged_rows,
    ( SELECT staged_batches.staged_at
           FROM tidegate.staged_batches
          WHERE (staged_batches.lineage_id = l.id)
          ORDER BY staged_batches.id
         LIMIT 1) AS oldest_staged_at,
    ((said.report ->> 'buffered_rows'::text))::bigint AS buffered_rows,
    ARRAY( SELECT jsonb_object_keys(l.holds) AS jsonb_object_keys
          ORDER BY (jsonb_object_keys(l.holds))) AS holds,
    jsonb_array_length(jsonb_path_query_array(l.gaps, '$[*]?(@."acknowledged_at" == null)'::jsonpath)) AS open_gaps,
    l.gaps,
    COALESCE((said.report ->> 'capture_error'::text), said.condition) AS device_fault,
    l.generation
   FROM (((tidegate.devices d
     CROSS JOIN LATERAL ( SELECT device_contacts.device_id,
            device_contacts.source_id,
            device_contacts.last_seen_at,
            device_contacts.offline_after_seconds,
            device_contacts.agent_version,
            device_contacts.is_offline
           FROM tidegate.device_contacts
          WHERE (device_contacts.device_id = d.id)
         LIMIT 1) c)
     JOIN tidegate.edge_table_lineages l ON ((l.device_id = d.id)))
     LEFT JOIN LATERAL ( SELECT jsonb_path_query_first(device_statuses.tables, '$[*]?(@."source_table" == $"name")'::jsonpath, named.named) AS report,
            (jsonb_path_query_first(device_statuses.conditions, '$[*]?(@."source_table" == $"name" || @."source_table" == null)'::jsonpath, named.named) ->> 'kind'::text) AS condition
           FROM tidegate.device_statuses,
            jsonb_build_object('name', l.source_table) named(named)
          WHERE (device_statuses.device_id = d.id)) said ON (true))
  WHERE ((d.source_id = 1) AND (d.deleted_at IS NULL));


CREATE TABLE test_ba25bed876.log (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_ba25bed876.notes (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_ba25bed876.parts (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL,
    CONSTRAINT few CHECK ((id <= 10))
);


CREATE TABLE test_ba25bed876.readings (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    taken timestamp without time zone,
    celsius double precision,
    count bigint,
    label text,
    raw bytea,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
    _key text NOT NULL COLLATE pg_catalog."C",
    _epoch integer NOT NULL,
    _seq bigint NOT NULL,
    _schema bigint NOT NULL
);


CREATE TABLE test_ba25bed876.sites (
    _device text NOT NULL COLLATE pg_catalog."C",
    id bigint,
    label text,
    _exact jsonb,
    _generation integer DEFAULT 1 NOT NULL,
    _mirrored_at timestamp with time zone DEFAULT statement_timestamp(),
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
    expires_at timestamp with time zone,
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

ALTER TABLE ONLY tidegate.batch_ledger REPLICA IDENTITY FULL;


CREATE TABLE tidegate.chores (
    name text NOT NULL,
    taken_at timestamp with time zone NOT NULL
)
WITH (fillfactor='30');


CREATE TABLE tidegate.compact_headings (
    device_id bigint NOT NULL,
    source_table text NOT NULL,
    handle bigint NOT NULL,
    heading bytea NOT NULL
);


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


CREATE TABLE tidegate.device_presence (
    device_id bigint NOT NULL,
    offline boolean NOT NULL,
    changed_at timestamp with time zone NOT NULL,
    flapping boolean NOT NULL,
    heard_since timestamp with time zone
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


CREATE TABLE tidegate.device_traffic (
    device_id bigint NOT NULL,
    month date NOT NULL,
    bytes bigint NOT NULL
)
WITH (fillfactor='50');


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


ALTER TABLE tidegate.edge_table_lineages ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.edge_table_lineages_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.enrolment_tokens (
    id bigint NOT NULL,
    source_id integer NOT NULL,
    name text NOT NULL,
    secret_hash bytea NOT NULL,
    imported_only boolean NOT NULL,
    max_uses integer NOT NULL,
    uses integer DEFAULT 0 NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    revoked_at timestamp with time zone
);


ALTER TABLE tidegate.enrolment_tokens ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.enrolment_tokens_id_seq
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
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    failures jsonb DEFAULT '[]'::jsonb NOT NULL
);


CREATE TABLE tidegate.ingress_checkpoints (
    partition integer NOT NULL,
    topic_id text NOT NULL,
    next_offset bigint NOT NULL
)
WITH (fillfactor='30');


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


CREATE TABLE tidegate.mirror_columns (
    source_id integer NOT NULL,
    mirror_table text NOT NULL,
    name text NOT NULL,
    device_names text[] NOT NULL
);


CREATE TABLE tidegate.mirror_tables (
    source_id integer NOT NULL,
    name text NOT NULL,
    source_table text NOT NULL,
    kind text NOT NULL,
    history_table text,
    mirrored_at_column text,
    partitioning jsonb,
    maintenance_error text,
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
    journal_epoch text NOT NULL,
    outranked_at_rank integer DEFAULT 0 NOT NULL
);


CREATE TABLE tidegate.presence_checks (
    source_id integer NOT NULL,
    checked_at timestamp with time zone NOT NULL,
    listening_since timestamp with time zone
)
WITH (fillfactor='30');


CREATE TABLE tidegate.review_samples (
    review_id bigint NOT NULL,
    rows bytea NOT NULL
);


CREATE TABLE tidegate.row_backfills (
    lineage_id bigint NOT NULL,
    requested_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    after_key text DEFAULT ''::text NOT NULL,
    due_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);


CREATE TABLE tidegate.row_outbox (
    topic text NOT NULL,
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    event_count integer NOT NULL,
    byte_count integer NOT NULL,
    batch bytea NOT NULL
);
ALTER TABLE ONLY tidegate.row_outbox ALTER COLUMN batch SET COMPRESSION lz4;


ALTER TABLE tidegate.row_outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.row_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidegate.row_schemas (
    id integer NOT NULL,
    topic text NOT NULL,
    version integer NOT NULL,
    text text NOT NULL
);


CREATE TABLE tidegate.row_topics (
    topic text NOT NULL,
    source text NOT NULL,
    source_table text NOT NULL,
    fields jsonb DEFAULT '[]'::jsonb NOT NULL,
    schema_id integer DEFAULT 0 NOT NULL,
    error text,
    retry_at timestamp with time zone,
    oversized_events bigint DEFAULT 0 NOT NULL,
    last_oversized_at timestamp with time zone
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
    opened_by bigint,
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
    last_overflow_at timestamp with time zone,
    queue_hazard text
)
WITH (fillfactor='30');


ALTER TABLE tidegate.sources ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidegate.sources_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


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


ALTER TABLE ONLY test_676382c3ec.visits ATTACH PARTITION test_676382c3ec.visits__2027 FOR VALUES FROM ('2027-01-01 00:00:00') TO ('2028-01-01 00:00:00');


ALTER TABLE ONLY test_676382c3ec.visits ATTACH PARTITION test_676382c3ec.visits__2028 FOR VALUES FROM ('2028-01-01 00:00:00') TO ('2029-01-01 00:00:00');


ALTER TABLE ONLY test_676382c3ec.visits ATTACH PARTITION test_676382c3ec.visits__default DEFAULT;


INSERT INTO test_676382c3ec.customers VALUES
	('till', 1, 'of the second till', NULL, NULL, 2, '2027-01-01 09:47:56.439685+00', '{"id":1}', 2, 1, 1);


INSERT INTO test_676382c3ec.customers__history OVERRIDING SYSTEM VALUE VALUES
	('till', 1, '#1', NULL, NULL, '2027-01-01 09:47:53.562307+00', 1, 1, 1, '{"id":1}', 1, 'update', 'new_generation', '2027-01-01 09:47:56.326551+00', 1),
	('till', 2, '#2', NULL, NULL, '2027-01-01 09:47:53.562307+00', 1, 2, 1, '{"id":2}', 1, 'delete', 'new_generation', '2027-01-01 09:47:56.326551+00', 2),
	('till', 3, '#3', NULL, NULL, '2027-01-01 09:47:53.562307+00', 1, 3, 1, '{"id":3}', 1, 'delete', 'new_generation', '2027-01-01 09:47:56.326551+00', 3);


INSERT INTO test_676382c3ec.sales VALUES
	('till', 2, '#2', NULL, 2, '2027-01-01 09:47:56.441966+00', '{"id":2}', 2, 2, 2),
	('till', 1, 'mirrored', NULL, 2, '2027-01-01 09:47:58.178739+00', '{"id":1}', 2, 3, 2);


INSERT INTO test_676382c3ec.sales__history OVERRIDING SYSTEM VALUE VALUES
	('till', 1, '#1', NULL, NULL, 1, 1, 2, '{"id":1}', 1, 'insert', 'device', '2027-01-01 09:47:53.017639+00', 1),
	('till', 2, '#2', NULL, NULL, 1, 2, 2, '{"id":2}', 1, 'insert', 'device', '2027-01-01 09:47:53.017639+00', 2),
	('till', 3, '#3', NULL, NULL, 1, 3, 2, '{"id":3}', 1, 'insert', 'device', '2027-01-01 09:47:53.017639+00', 3),
	('till', 3, '#3', NULL, NULL, 1, 3, 2, '{"id":3}', 1, 'delete', 'sweep', '2027-01-01 09:47:56.326551+00', 4),
	('till', 3, '#3', NULL, '2027-01-01 09:47:53.144371+00', 1, 3, 2, '{"id":3}', 1, 'delete', 'new_generation', '2027-01-01 09:47:56.326551+00', 5),
	('till', 1, 'mirrored', NULL, NULL, 2, 3, 2, '{"id":1}', 2, 'update', 'device', '2027-01-01 09:47:58.150017+00', 6);


INSERT INTO test_676382c3ec.visits__2027 VALUES
	('till', 1, '#1', '2027-01-01 09:47:49', NULL, 1, '2027-01-01 09:47:53.943321+00', '{"id":1}', 1, 1, 3),
	('till', 2, '#2', '2027-01-01 09:47:49', NULL, 1, '2027-01-01 09:47:53.943321+00', '{"id":2}', 1, 2, 3),
	('till', 3, '#3', '2027-01-01 09:47:49', NULL, 1, '2027-01-01 09:47:53.943321+00', '{"id":3}', 1, 3, 3);


INSERT INTO test_b07662b23f.counters VALUES
	('meter', 1, 1, NULL, 1, '2027-01-01 09:48:00.884467+00', '{"id":1}', 1, 1, 5),
	('meter', 3, 30, NULL, 1, '2027-01-01 09:48:01.628057+00', '{"id":3}', 1, 7, 5);


INSERT INTO test_b07662b23f.samples VALUES
	('meter', '2020-01-01 00:00:00+00', NULL, 230.5, NULL, '2027-01-01 09:48:01.338163+00', '{"sample":"0000000000000000001/01a2d0a6-293a-779c-a24f-c1fa02262d3e/0000"}', 1, 1, 6);


INSERT INTO test_ba25bed876.log VALUES
	('gateway', 1, '#1', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":1}', 1, 1, 8),
	('gateway', 2, '#2', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":2}', 1, 2, 8),
	('gateway', 3, '#3', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":3}', 1, 3, 8),
	('gateway', 4, '#4', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":4}', 1, 4, 8),
	('gateway', 5, '#5', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":5}', 1, 5, 8),
	('gateway', 6, '#6', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":6}', 1, 6, 8),
	('gateway', 7, '#7', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":7}', 1, 7, 8),
	('gateway', 8, '#8', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":8}', 1, 8, 8),
	('gateway', 9, '#9', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":9}', 1, 9, 8),
	('gateway', 10, '#10', NULL, 1, '2027-01-01 09:48:04.918347+00', '{"$rowid":10}', 1, 10, 8);


INSERT INTO test_ba25bed876.notes VALUES
	('gateway', 1, '#1', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":1,"label":"#1"}', 1, 1, 9),
	('gateway', 10, '#10', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":10,"label":"#10"}', 1, 2, 9),
	('gateway', 2, '#2', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":2,"label":"#2"}', 1, 3, 9),
	('gateway', 3, '#3', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":3,"label":"#3"}', 1, 4, 9),
	('gateway', 4, '#4', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":4,"label":"#4"}', 1, 5, 9),
	('gateway', 5, '#5', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":5,"label":"#5"}', 1, 6, 9),
	('gateway', 6, '#6', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":6,"label":"#6"}', 1, 7, 9),
	('gateway', 7, '#7', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":7,"label":"#7"}', 1, 8, 9),
	('gateway', 8, '#8', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":8,"label":"#8"}', 1, 9, 9),
	('gateway', 9, '#9', NULL, 1, '2027-01-01 09:48:04.718568+00', '{"id":9,"label":"#9"}', 1, 10, 9);


INSERT INTO test_ba25bed876.parts VALUES
	('gateway', 1, '#1', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":1}', 1, 1, 11),
	('gateway', 2, '#2', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":2}', 1, 2, 11),
	('gateway', 3, '#3', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":3}', 1, 3, 11),
	('gateway', 4, '#4', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":4}', 1, 4, 11),
	('gateway', 5, '#5', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":5}', 1, 5, 11),
	('gateway', 6, '#6', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":6}', 1, 6, 11),
	('gateway', 7, '#7', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":7}', 1, 7, 11),
	('gateway', 8, '#8', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":8}', 1, 8, 11),
	('gateway', 9, '#9', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":9}', 1, 9, 11),
	('gateway', 10, '#10', NULL, 1, '2027-01-01 09:48:04.431307+00', '{"id":10}', 1, 10, 11);


INSERT INTO test_ba25bed876.readings VALUES
	('gateway', 3, '2020-01-01 12:00:00', 21, 0, 'it''s', '\x726177', NULL, 1, '2027-01-01 09:48:04.194153+00', '{"id":3}', 1, 3, 12),
	('gateway', 4, '2020-01-01 12:00:05', 5e-324, NULL, '007', NULL, '{"count": "n/a"}', 1, '2027-01-01 09:48:04.194153+00', '{"id":4}', 1, 4, 12),
	('gateway', 5, '2020-02-29 23:59:59', 0.30000000000000004, 9223372036854775807, 'Zoë said "潮" \ 🌊
', '\x00ff', NULL, 1, '2027-01-01 09:48:04.194153+00', '{"id":5}', 1, 5, 12),
	('gateway', 6, '1999-12-31 00:00:00', -1e+300, -9223372036854775808, '', '\x', NULL, 1, '2027-01-01 09:48:04.194153+00', '{"id":6}', 1, 6, 12),
	('gateway', 7, NULL, NULL, NULL, NULL, NULL, NULL, 1, '2027-01-01 09:48:04.194153+00', '{"id":7}', 1, 7, 12),
	('gateway', 8, '2020-01-01 12:00:00', 21, 0, 'it''s', '\x726177', NULL, 1, '2027-01-01 09:48:04.194153+00', '{"id":8}', 1, 8, 12),
	('gateway', 9, '2020-01-01 12:00:05', 5e-324, NULL, '007', NULL, '{"count": "n/a"}', 1, '2027-01-01 09:48:04.194153+00', '{"id":9}', 1, 9, 12),
	('gateway', 10, '2020-02-29 23:59:59', 0.30000000000000004, 9223372036854775807, 'Zoë said "潮" \ 🌊
', '\x00ff', NULL, 1, '2027-01-01 09:48:04.194153+00', '{"id":10}', 1, 10, 12),
	('gateway', 2, NULL, NULL, NULL, 'changed 2', NULL, NULL, 1, '2027-01-01 09:48:05.424673+00', '{"id":2}', 1, 12, 12),
	('gateway', 11, '1999-12-31 00:00:00', -1e+300, -9223372036854775808, '', '\x', NULL, 1, '2027-01-01 09:48:05.424673+00', '{"id":11}', 1, 13, 12),
	('gateway', 12, NULL, NULL, NULL, NULL, NULL, NULL, 1, '2027-01-01 09:48:05.424673+00', '{"id":12}', 1, 14, 12),
	('gateway', 13, '2020-01-01 12:00:00', 21, 0, 'it''s', '\x726177', NULL, 1, '2027-01-01 09:48:05.424673+00', '{"id":13}', 1, 15, 12),
	('gateway', 14, '2020-01-01 12:00:05', 5e-324, NULL, '007', NULL, '{"count": "n/a"}', 1, '2027-01-01 09:48:05.424673+00', '{"id":14}', 1, 16, 12),
	('gateway', 15, '2020-02-29 23:59:59', 0.30000000000000004, 9223372036854775807, 'Zoë said "潮" \ 🌊
', '\x00ff', NULL, 1, '2027-01-01 09:48:05.424673+00', '{"id":15}', 1, 17, 12);


INSERT INTO test_ba25bed876.sites VALUES
	('gateway', 1, '#1', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":1}', 1, 1, 13),
	('gateway', 2, '#2', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":2}', 1, 2, 13),
	('gateway', 3, '#3', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":3}', 1, 3, 13),
	('gateway', 4, '#4', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":4}', 1, 4, 13),
	('gateway', 5, '#5', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":5}', 1, 5, 13),
	('gateway', 6, '#6', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":6}', 1, 6, 13),
	('gateway', 7, '#7', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":7}', 1, 7, 13),
	('gateway', 8, '#8', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":8}', 1, 8, 13),
	('gateway', 9, '#9', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":9}', 1, 9, 13),
	('gateway', 10, '#10', NULL, 1, '2027-01-01 09:48:05.230779+00', '{"id":10}', 1, 10, 13);


INSERT INTO tidegate.api_tokens OVERRIDING SYSTEM VALUE VALUES
	(1, 'up', '\x8f4b6f5b55df992d6a5a29a1f228e65f9b8b4104c8ec24d81b50faea67b1287a', 'manage', NULL, '2027-01-01 09:47:34.278995+00', NULL, NULL),
	(2, 'up console', '\x87cb1397af4fda5f298adc50fe32a660a68c5ca524351e1e4a04e84936c321e8', 'manage', NULL, '2027-01-01 09:47:48.104131+00', NULL, '2027-01-01 21:47:48.104131+00'),
	(3, 'leaked', '\x2a9990a11b2cd84fb2377dee56b58dadcd5c32b0739dee4866e5271086dec237', 'read', 3, '2027-01-01 09:47:59.992066+00', '2027-01-01 09:48:00.012105+00', NULL);


INSERT INTO tidegate.audit_log OVERRIDING SYSTEM VALUE VALUES
	(1, '2027-01-01 09:47:48.104131+00', 'up#1', 'token.create', NULL, 'up console', '{"id": 2, "scope": "manage"}'),
	(2, '2027-01-01 09:47:48.329446+00', 'up#1', 'source.create', 'test_ba25bed876', 'test_ba25bed876', '{"policy": {"tables": {"orders": {"max_pending_rows_per_lineage": 9}}}}'),
	(3, '2027-01-01 09:47:48.538912+00', 'up#1', 'source.create', 'test_b07662b23f', 'test_b07662b23f', '{"policy": {}}'),
	(4, '2027-01-01 09:47:48.684027+00', 'up#1', 'device.create', 'test_b07662b23f', 'meter', '{}'),
	(5, '2027-01-01 09:47:48.794458+00', 'up#1', 'device.create', 'test_ba25bed876', 'gateway', '{}'),
	(6, '2027-01-01 09:47:49.00165+00', 'up#1', 'source.create', 'test_676382c3ec', 'test_676382c3ec', '{"policy": {"tables": {"notes": {"row_events": true}, "sales": {"history": "all", "row_events": true}, "visits": {"retention": {"days": 36500, "column": "at"}}}}}'),
	(7, '2027-01-01 09:47:49.155381+00', 'up#1', 'enrolment_token.create', 'test_676382c3ec', 'image', '{"id": 1, "max_uses": 5, "imported_only": false, "expires_in_seconds": 2592000}'),
	(8, '2027-01-01 09:47:50.902798+00', 'enrolment:image#1', 'device.enrol', 'test_676382c3ec', 'till', '{}'),
	(9, '2027-01-01 09:47:52.824336+00', 'up#1', 'review.approve', 'test_676382c3ec', '2', '{"mirror_table": "sales", "source_table": "sales"}'),
	(10, '2027-01-01 09:47:53.072974+00', 'up#1', 'review.approve', 'test_676382c3ec', '1', '{"mirror_table": "customers", "source_table": "customers"}'),
	(11, '2027-01-01 09:47:53.575929+00', 'up#1', 'review.approve', 'test_676382c3ec', '3', '{"mirror_table": "visits", "source_table": "visits"}'),
	(12, '2027-01-01 09:47:58.642387+00', 'up#1', 'device.create', 'test_676382c3ec', 'spare', '{}'),
	(13, '2027-01-01 09:47:58.951506+00', 'up#1', 'review.approve', 'test_676382c3ec', '4', '{"mirror_table": "notes", "source_table": "notes"}'),
	(14, '2027-01-01 09:47:59.789845+00', 'up#1', 'device.label', 'test_676382c3ec', 'till', '{"labels": {"site": "Oslo"}}'),
	(15, '2027-01-01 09:47:59.833942+00', 'up#1', 'device.create', 'test_676382c3ec', 'stolen', '{}'),
	(16, '2027-01-01 09:47:59.917653+00', 'up#1', 'device.revoke', 'test_676382c3ec', 'stolen', '{}'),
	(17, '2027-01-01 09:47:59.992066+00', 'up#1', 'token.create', 'test_676382c3ec', 'leaked', '{"id": 3, "scope": "read"}'),
	(18, '2027-01-01 09:48:00.012105+00', 'up#1', 'token.revoke', 'test_676382c3ec', 'leaked', '{"id": 3}'),
	(19, '2027-01-01 09:48:00.030813+00', 'up#1', 'enrolment_token.create', 'test_676382c3ec', 'leaked', '{"id": 2, "max_uses": 5, "imported_only": false, "expires_in_seconds": 2592000}'),
	(20, '2027-01-01 09:48:00.045995+00', 'up#1', 'enrolment_token.revoke', 'test_676382c3ec', 'leaked', '{"id": 2}'),
	(21, '2027-01-01 09:48:00.063699+00', 'up#1', 'column.erase', 'test_676382c3ec', 'customers.phone', '{"views": [], "source": "test_676382c3ec", "tables": [{"rows": 1, "table": "customers", "columns": ["phone"]}, {"rows": 3, "table": "customers__history", "columns": ["phone"]}], "dry_run": false, "warnings": [], "dead_letters": 0, "source_table": "customers", "device_columns": ["phone"], "likely_renames": [], "staged_batches": 0}'),
	(22, '2027-01-01 09:48:00.555497+00', 'up#1', 'review.approve', 'test_b07662b23f', '5', '{"mirror_table": "counters", "source_table": "counters"}'),
	(23, '2027-01-01 09:48:01.106465+00', 'up#1', 'review.approve', 'test_b07662b23f', '6', '{"mirror_table": "samples", "source_table": "samples"}'),
	(24, '2027-01-01 09:48:01.538843+00', 'up#1', 'policy.change', 'test_b07662b23f', 'test_b07662b23f', '{"tables": {"to": {"bulk": {"history": null, "retention": null, "row_events": null, "row_events_backfill": null, "history_retention_days": null, "resume_threshold_percent": null, "max_pending_rows_per_lineage": 5, "max_pending_bytes_per_lineage": null}}, "from": {}}, "in_flight_bytes": {"to": 3000, "from": 10000000}, "incoming_queue_bytes": {"to": 3000, "from": 50000000}}'),
	(25, '2027-01-01 09:48:03.6809+00', 'up#1', 'policy.change', 'test_b07662b23f', 'test_b07662b23f', '{"in_flight_bytes": {"to": 10000000, "from": 3000}, "incoming_queue_bytes": {"to": 50000000, "from": 3000}}'),
	(26, '2027-01-01 09:48:04.079979+00', 'up#1', 'review.approve', 'test_ba25bed876', '12', '{"mirror_table": "readings", "source_table": "readings"}'),
	(27, '2027-01-01 09:48:04.316199+00', 'up#1', 'review.approve', 'test_ba25bed876', '11', '{"mirror_table": "parts", "source_table": "parts"}'),
	(28, '2027-01-01 09:48:04.60118+00', 'up#1', 'review.approve', 'test_ba25bed876', '9', '{"mirror_table": "notes", "source_table": "notes"}'),
	(29, '2027-01-01 09:48:04.827322+00', 'up#1', 'review.approve', 'test_ba25bed876', '8', '{"mirror_table": "log", "source_table": "log"}'),
	(30, '2027-01-01 09:48:05.047953+00', 'up#1', 'review.approve', 'test_ba25bed876', '13', '{"mirror_table": "sites", "source_table": "sites"}'),
	(31, '2027-01-01 09:48:09.762208+00', 'up#1', 'lineage.pause', 'test_ba25bed876', 'gateway/notes', '{"reason": "audit"}'),
	(32, '2027-01-01 09:48:13.985484+00', 'up#1', 'device.purge', 'test_676382c3ec', 'spare', '{}'),
	(33, '2027-01-01 09:48:16.157548+00', 'up#1', 'lineage.pause', 'test_ba25bed876', 'gateway/log', '{"reason": "audit"}');


INSERT INTO tidegate.batch_ledger VALUES
	(5, 1, '01a2d0a6-2920-727f-a8eb-f41a78c762bf', 1, 3, '\x0100000000000000c5f85d4400000000020000000000000006ab706f000000000300000000000000479a6b7600000000', '2027-01-01 09:48:00.295708+00'),
	(6, 1, '01a2d0a6-293a-779c-a24f-c1fa02262d3e', 1, 1, '\x', '2027-01-01 09:48:00.295708+00'),
	(5, 1, '01a2d0a6-2e24-7e70-909c-9eb780a3b662', 7, 8, '\x0700000000000000479a6b7600000000080000000000000006ab706f00000000', '2027-01-01 09:48:01.549606+00'),
	(7, 1, '01a2d0a6-2f7c-7249-a99e-3f67e46f5422', 1, 10, '\x010000000000000084c9465d000000000200000000000000c5f85d4400000000030000000000000006ab706f000000000400000000000000479a6b76000000000500000000000000800c2a39000000000600000000000000c13d3120000000000700000000000000026e1c0b000000000800000000000000435f07120000000009000000000000008c439f95000000000a00000000000000cd72848c00000000', '2027-01-01 09:48:01.85436+00'),
	(7, 1, '01a2d0a6-3162-76fc-8242-3e45492fb9bd', 11, 20, '\x0b0000000000000083b82b52000000000c00000000000000c289304b000000000d0000000000000001da1d60000000000e0000000000000040eb0679000000000f00000000000000877d4736000000001000000000000000c64c5c2f000000001100000000000000051f7104000000001200000000000000442e6a1d0000000013000000000000008b32f29a000000001400000000000000ca03e98300000000', '2027-01-01 09:48:02.332091+00'),
	(7, 1, '01a2d0a6-321e-70d8-adaf-1d9a4e7e8236', 21, 30, '\x1500000000000000da066d500000000016000000000000009b37764900000000170000000000000058645b620000000018000000000000001955407b000000001900000000000000dec30134000000001a000000000000009ff21a2d000000001b000000000000005ca13706000000001c000000000000001d902c1f000000001d00000000000000d28cb498000000001e0000000000000093bdaf8100000000', '2027-01-01 09:48:02.516125+00'),
	(7, 1, '01a2d0a6-32ef-7028-8cb2-fed6e69bcc8e', 31, 40, '\x1f00000000000000ed6caf51000000002000000000000000ac5db4480000000021000000000000006f0e99630000000022000000000000002e3f827a000000002300000000000000e9a9c335000000002400000000000000a898d82c0000000025000000000000006bcbf5070000000026000000000000002afaee1e000000002700000000000000e5e67699000000002800000000000000a4d76d8000000000', '2027-01-01 09:48:02.755207+00'),
	(7, 1, '01a2d0a6-33d7-771d-bc67-8524eeaed18e', 41, 50, '\x2900000000000000687ae054000000002a00000000000000294bfb4d000000002b00000000000000ea18d666000000002c00000000000000ab29cd7f000000002d000000000000006cbf8c30000000002e000000000000002d8e9729000000002f00000000000000eeddba02000000003000000000000000afeca11b00000000310000000000000060f0399c00000000320000000000000021c1228500000000', '2027-01-01 09:48:02.986059+00'),
	(7, 1, '01a2d0a6-34cc-77db-821c-99a23a29d111', 51, 60, '\x33000000000000005f1022550000000034000000000000001e21394c000000003500000000000000dd7214670000000036000000000000009c430f7e0000000037000000000000005bd54e310000000038000000000000001ae45528000000003900000000000000d9b77803000000003a000000000000009886631a000000003b00000000000000579afb9d000000003c0000000000000016abe08400000000', '2027-01-01 09:48:03.208678+00');


INSERT INTO tidegate.chores VALUES
	('forget', '2027-01-01 09:47:41.52706+00'),
	('repair', '2027-01-01 09:47:41.561096+00'),
	('retention', '2027-01-01 09:48:08.969811+00'),
	('presence', '2027-01-01 09:48:11.3614+00'),
	('inspect', '2027-01-01 09:48:14.99295+00'),
	('measure', '2027-01-01 09:48:18.011513+00');


INSERT INTO tidegate.compact_headings VALUES
	(3, 'customers', 81974575107885, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d313963382d373337662d623864662d323033323931303366346433222c22736f757263655f7461626c65223a22637573746f6d657273222c22736368656d615f68617368223a2230346464303463343636633263343532643466353462396336643632333862383932326132643332353866643462313835353638386638613063323463333431222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a22637573746f6d657273222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a2270686f6e65222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854222c2270686f6e65223a2254455854227d7d'),
	(3, 'sales', 278504124454546, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d313932622d376230662d383730322d663263373961383632623063222c22736f757263655f7461626c65223a2273616c6573222c22736368656d615f68617368223a2232313561393935303633626338636562616562396633336634393261356565386166313633363635623466313839326263653130646465376661626132323162222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a2273616c6573222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d2c2265766572795f6368616e6765223a747275657d'),
	(3, 'visits', 35524251705021, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d313932642d376435652d393737652d643932393536633763643834222c22736f757263655f7461626c65223a22766973697473222c22736368656d615f68617368223a2266356432653862343331326333616331363332326536353864396234393432386139373936623036663063613831343235373337396635386233386461323930222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a22766973697473222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226174222c226465636c5f747970655f616666696e697479223a224e554d45524943222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854222c226174223a224441544554494d45227d2c226b6565705f686973746f7279223a747275657d'),
	(2, 'log', 195114015282082, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d333562382d373966332d386431302d346337363433373330353166222c22736f757263655f7461626c65223a226c6f67222c22736368656d615f68617368223a2238653662666665323033636535383132396666326439653265333966356137373263623838316134313066316635376233623631366664376338643566343039222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a226c6f67222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d7d'),
	(2, 'notes', 7975022124358, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d333563662d373136352d383263392d623961373938353131386663222c22736f757263655f7461626c65223a226e6f746573222c22736368656d615f68617368223a2230363937316338393734343563393765383530613261346665333338386664303635613461383334393239306132646531656535643733643664336330326163222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a226e6f746573222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a322c226e6f745f6e756c6c223a747275657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a747275657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d7d'),
	(2, 'orders', 217021425706266, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d333564332d373434652d613736372d383630343635653635343838222c22736f757263655f7461626c65223a226f7264657273222c22736368656d615f68617368223a2230646234376261633762323266613536333835623132326636333235316336343164623261353462396361333864313632336265636439363731343736393961222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a226f7264657273222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d7d'),
	(2, 'parts', 70545277934964, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d333564632d373933322d613265372d396231326532346365396664222c22736f757263655f7461626c65223a227061727473222c22736368656d615f68617368223a2264636662633133616337393362303462366564343930353339336331633563373738643938323631663331643439626430666166353335636161643432663731222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a227061727473222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d7d'),
	(2, 'readings', 92985252927502, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d333566312d376163612d623763652d396362636165363335326466222c22736f757263655f7461626c65223a2272656164696e6773222c22736368656d615f68617368223a2261353664393833626461656666303161333435346666373631616339613961623961333761313638393262363333653133333930626262356361323465626666222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a2272656164696e6773222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a2274616b656e222c226465636c5f747970655f616666696e697479223a224e554d45524943222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a2263656c73697573222c226465636c5f747970655f616666696e697479223a225245414c222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a22636f756e74222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a22726177222c226465636c5f747970655f616666696e697479223a22424c4f42222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c2274616b656e223a224441544554494d45222c2263656c73697573223a225245414c222c22636f756e74223a22494e5445474552222c226c6162656c223a2254455854222c22726177223a22424c4f42227d7d'),
	(2, 'sites', 178796657267722, '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d333630662d373563612d623734352d626432663333656264373337222c22736f757263655f7461626c65223a227369746573222c22736368656d615f68617368223a2262616333353264386235306439666630653230616361356562383366656261313032356535336563613935373239653966636565366234373365653131656264222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a227369746573222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d7d');


INSERT INTO tidegate.dead_letters OVERRIDING SYSTEM VALUE VALUES
	(1, 2, 'meter', 'bulk', 'sync/rows/batch', 4, 'lineage_over_capacity', '6978 bytes were staged since the device was told to pause', '\xba872a0d214b2e47345273020e31ee6060c432336044e016e6dad614122a1c6f', 1, '2027-01-01 09:48:03.454273+00', '2027-01-01 09:48:03.454273+00', 1400, '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132643061362d333562662d373664392d613364642d396134626636373561306437222c20226a6f75726e616c5f65706f6368223a202230316132643061362d326637632d376637662d396236622d633062366637616339386436222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2036312c20226c6173745f636f6d6d69745f736571223a2037302c2022726f7773223a205b7b22636f6d6d69745f736571223a2036312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036307d2c2022726f77223a207b226964223a2036302c20226e223a20333630307d7d2c207b22636f6d6d69745f736571223a2036322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036317d2c2022726f77223a207b226964223a2036312c20226e223a20333732317d7d2c207b22636f6d6d69745f736571223a2036332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036327d2c2022726f77223a207b226964223a2036322c20226e223a20333834347d7d2c207b22636f6d6d69745f736571223a2036342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036337d2c2022726f77223a207b226964223a2036332c20226e223a20333936397d7d2c207b22636f6d6d69745f736571223a2036352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036347d2c2022726f77223a207b226964223a2036342c20226e223a20343039367d7d2c207b22636f6d6d69745f736571223a2036362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036357d2c2022726f77223a207b226964223a2036352c20226e223a20343232357d7d2c207b22636f6d6d69745f736571223a2036372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036367d2c2022726f77223a207b226964223a2036362c20226e223a20343335367d7d2c207b22636f6d6d69745f736571223a2036382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036377d2c2022726f77223a207b226964223a2036372c20226e223a20343438397d7d2c207b22636f6d6d69745f736571223a2036392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036387d2c2022726f77223a207b226964223a2036382c20226e223a20343632347d7d2c207b22636f6d6d69745f736571223a2037302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2036397d2c2022726f77223a207b226964223a2036392c20226e223a20343736317d7d5d7d'),
	(2, 2, 'meter', NULL, 'sync/rows/batch', 4, 'invalid_json', 'not UTF-8 at byte 10', '\x70d88633e3e65a0516b5444ee0c4cfaa0cb4ad802f3941e779e33a60064659f0', 1, '2027-01-01 09:48:03.924173+00', '2027-01-01 09:48:03.924173+00', 11, '\x7b6e6f74204a534f4e20ff');


INSERT INTO tidegate.device_statuses VALUES
	(1, '2027-01-01 09:48:03.949392+00', '[]', '[]', '{"heard_at": "2027-01-01T09:48:03.949606Z", "instances": [], "stale_epochs": [], "alone_seconds": 1.88423, "overlap_since": null, "duplicate_since": null, "epochs_checksum": 0}', false, NULL, 60, NULL),
	(2, '2027-01-01 09:48:03.286326+00', '[{"gap": null, "snapshot": null, "source_table": "log", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-3497-7376-a5bc-9b479a89ffa1", "buffered_bytes": 0, "published_commit_seq": 0}, {"gap": null, "snapshot": null, "source_table": "notes", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-3498-76b9-a6b4-8f8e87aa55bc", "buffered_bytes": 0, "published_commit_seq": 0}, {"gap": null, "snapshot": null, "source_table": "orders", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-3498-73ee-9532-06f3532efc6d", "buffered_bytes": 0, "published_commit_seq": 0}, {"gap": null, "snapshot": null, "source_table": "parts", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-349b-7c57-aa55-ea8cee9ad724", "buffered_bytes": 0, "published_commit_seq": 0}, {"gap": null, "snapshot": null, "source_table": "readings", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-349b-771e-b2b7-7fd0eb0ac837", "buffered_bytes": 0, "published_commit_seq": 0}, {"gap": null, "snapshot": null, "source_table": "sites", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-349c-7aeb-b658-757bec965a22", "buffered_bytes": 0, "published_commit_seq": 0}]', '[]', '{"heard_at": "2027-01-01T09:48:03.289079Z", "instances": [{"id": "9b71fa880e4648c2b7417f627d66ad55", "number": 1, "returns": 0, "uptime_ms": 1, "first_heard_at": "2027-01-01T09:48:03.289079Z"}], "stale_epochs": [], "alone_seconds": 0.0, "overlap_since": null, "duplicate_since": null, "epochs_checksum": null}', true, '{"tables": [], "partial": false, "uptime_ms": 1, "conditions": [], "request_id": "1553416691", "instance_id": "9b71fa880e4648c2b7417f627d66ad55", "request_kind": "status", "agent_version": "0.1.0", "format_version": 1, "compact_version": 1, "status_interval": 60.0}', 60, '0.1.0'),
	(3, '2027-01-01 09:48:03.400885+00', '[{"gap": null, "snapshot": null, "source_table": "customers", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-19c8-737f-b8df-20329103f4d3", "buffered_bytes": 0, "published_commit_seq": 1}, {"gap": null, "snapshot": null, "source_table": "sales", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-192b-7b0f-8702-f2c79a862b0c", "buffered_bytes": 0, "published_commit_seq": 3}, {"gap": null, "snapshot": null, "source_table": "visits", "buffered_rows": 0, "capture_error": null, "journal_epoch": "01a2d0a6-192d-7d5e-977e-d92956c7cd84", "buffered_bytes": 0, "published_commit_seq": 1}]', '[]', '{"heard_at": "2027-01-01T09:48:03.403428Z", "instances": [{"id": "1f12926202d3443da7f7d0c814b33c53", "number": 1, "returns": 0, "uptime_ms": 1, "first_heard_at": "2027-01-01T09:47:51.597683Z"}, {"id": "5fc1e26141e54626a964ce9d1bf8bb7b", "number": 2, "returns": 0, "uptime_ms": 1, "first_heard_at": "2027-01-01T09:47:56.137689Z"}, {"id": "0f5e0e5697b347ceb1adff6da849f3e4", "number": 3, "returns": 0, "uptime_ms": 1, "first_heard_at": "2027-01-01T09:48:03.403428Z"}], "stale_epochs": [], "alone_seconds": 11.805745, "overlap_since": null, "duplicate_since": null, "epochs_checksum": null}', true, '{"tables": [], "partial": false, "uptime_ms": 1, "conditions": [], "request_id": "27922579353", "instance_id": "0f5e0e5697b347ceb1adff6da849f3e4", "request_kind": "status", "agent_version": "0.1.0", "format_version": 1, "compact_version": 1, "status_interval": 60.0}', 60, '0.1.0');


INSERT INTO tidegate.device_traffic VALUES
	(3, '2027-01-01', 6455),
	(1, '2027-01-01', 15885),
	(2, '2027-01-01', 3955);


INSERT INTO tidegate.devices OVERRIDING SYSTEM VALUE VALUES
	(1, 2, 'meter', 'tg.test_b07662b23f.meter.28e8f7284bc0b313977e2b3b', '9e4KX+6G3WR5CXdxJ9wiWHpwyW74jp3aqg4IVHgjcyqkA4I0', '2027-01-01 09:47:48.684027+00', NULL, NULL, '{}', NULL, NULL),
	(2, 1, 'gateway', 'tg.test_ba25bed876.gateway.b40cba7dff8874c11e8ac8ae', 'bsnHBh7NNl2a5r00sPeGUUj5SpNgi41AjS40qixCIw2yeCN6', '2027-01-01 09:47:48.794458+00', NULL, NULL, '{}', NULL, NULL),
	(3, 3, 'till', 'tg.test_676382c3ec.till.4aaa649bd118a6b4c013e41f', '7G8TKp9hvLt7o84Xjsszp2eyfYW8fNBDsOG+kv8338bxoS7m', '2027-01-01 09:47:50.902798+00', NULL, NULL, '{"site": "Oslo"}', 'enrolled', '\x2dace1c4c75638a5e4dcf40ac876177737fe6ad292faafb8d6e816ed82c20aba'),
	(5, 3, 'stolen', 'tg.test_676382c3ec.stolen.a50c1b7c7f8ef3e906bc6a2b', 'J081yLPYh6HwJcAtVv/ayhJixG+xeTJwLt//CUAt2cCgsrHa', '2027-01-01 09:47:59.833942+00', '2027-01-01 09:47:59.917653+00', NULL, '{}', NULL, NULL);


INSERT INTO tidegate.edge_pending_controls OVERRIDING SYSTEM VALUE VALUES
	(2, 'ea225919-371d-5b84-b1a0-3f3b4489356b', 2, 'orders', 10, 'pause_lineage', 10, '10 staged rows exceed the cap of 9', '01a2d0a6-35d3-744e-a767-860465e65488', 1798796883573213, 1, '2027-01-01 09:48:03.572164+00', '2027-01-01 09:48:08.572164+00', '2027-01-01 09:48:04.034138+00', 'acknowledged'),
	(1, 'e0d25280-c375-501e-a9b4-070db5b13a80', 1, 'bulk', 7, 'pause_lineage', 10, '10 staged rows exceed the cap of 5', '01a2d0a6-2f7c-7f7f-9b6b-c0b6f7ac98d6', 1798796881856616, 2, '2027-01-01 09:48:01.85436+00', '2027-01-01 09:48:17.342179+00', NULL, NULL),
	(3, 'f6f64da1-964a-5b0d-8bf9-c30d6d2b0c91', 2, 'parts', 11, 'pause_lineage', 13, '5 mirror writes failed: new row for relation "parts" violates check constraint "few"', '01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd', 1798796889647735, 1, '2027-01-01 09:48:09.647387+00', '2027-01-01 09:48:14.647387+00', '2027-01-01 09:48:09.853435+00', 'acknowledged'),
	(4, 'f61a0f75-2a29-5909-8908-efb373adeeb2', 2, 'notes', 9, 'pause_lineage', 10, 'paused by up#1: audit', '01a2d0a6-35cf-7165-82c9-b9a7985118fc', 1798796889762411, 1, '2027-01-01 09:48:09.762208+00', '2027-01-01 09:48:14.762208+00', '2027-01-01 09:48:09.938727+00', 'acknowledged'),
	(5, '6a8565dd-0148-5c2b-a8a9-22dcc128b06b', 2, 'log', 8, 'pause_lineage', 10, 'paused by up#1: audit', '01a2d0a6-35b8-79f3-8d10-4c764373051f', 1798796896158023, 1, '2027-01-01 09:48:16.157548+00', '2027-01-01 09:48:21.157548+00', NULL, NULL);


INSERT INTO tidegate.edge_table_lineages OVERRIDING SYSTEM VALUE VALUES
	(5, 2, 1, 'counters', 'rows', 4, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2d0a6-2920-711c-9e62-9bbdaf178a9f', 1, 8, -1, false, false, false, '[["642c0728fd02b52717bfab7d7fe56edaddd703c4800ef0e125080d6c04175897", 5]]', '{}', '{counters}', 0, NULL, NULL, NULL, 1798796881558309, '2027-01-01 09:48:01.558309+00', '2027-01-01 09:48:00.295708+00', 1, NULL, NULL, '[]', '[]', false),
	(1, 3, 3, 'customers', 'rows', 2, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2d0a6-19c8-737f-b8df-20329103f4d3', 2, 1, 1, true, false, false, '[["04dd04c466c2c452d4f54b9c6d6238b8922a2d3258fd4b1855688f8a0c24c341", 1]]', '{}', '{customers}', 0, NULL, NULL, NULL, 1798796883403428, '2027-01-01 09:47:56.327053+00', '2027-01-01 09:47:52.40205+00', 2, '2027-01-01 09:47:56.327053+00', '1:4493947025114788716', '[]', '[]', false),
	(2, 3, 3, 'sales', 'rows', 2, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2d0a6-192b-7b0f-8702-f2c79a862b0c', 2, 3, 3, true, false, false, '[["215a995063bc8cebaeb9f33f492a5ee8af163665b4f1892bce10dde7faba221b", 2]]', '{}', '{sales}', 0, NULL, NULL, NULL, 1798796883403428, '2027-01-01 09:47:58.151519+00', '2027-01-01 09:47:52.40205+00', 2, '2027-01-01 09:47:56.327053+00', '2:-7468685250303131576', '[]', '[{"id": "bdc49799e5e5482b92584a87c7ede66e", "cause": "journal_broken", "detail": "the database was restored or replaced, or its journal of changes was made anew", "occurrences": 1, "recorded_at": "2027-01-01T09:47:56.137689Z", "acknowledged_at": null, "acknowledged_by": null, "last_recorded_at": "2027-01-01T09:47:56.137689Z"}, {"id": "epoch-01a2d0a6-192b-7b0f-8702-f2c79a862b0c", "cause": "database_replaced", "detail": "the database was replaced or restored, and its unsent rows went with it", "occurrences": 1, "recorded_at": "2027-01-01T09:47:56.327053Z", "acknowledged_at": null, "acknowledged_by": null, "last_recorded_at": "2027-01-01T09:47:56.327053Z"}]', true),
	(3, 3, 3, 'visits', 'rows', 2, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2d0a6-192d-7d5e-977e-d92956c7cd84', 2, 1, 1, true, true, false, '[["f5d2e8b4312c3ac16322e658d9b49428a9796b06f0ca814257379f58b38da290", 3]]', '{}', '{visits}', 0, NULL, NULL, NULL, 1798796883403428, '2027-01-01 09:47:56.327053+00', '2027-01-01 09:47:52.40205+00', 2, '2027-01-01 09:47:56.327053+00', '1:407881465880476916', '[{"replaced": true, "epoch_rank": 2}]', '[{"id": "6a01f957887849b496322f6c7fafa901", "cause": "journal_broken", "detail": "the database was restored or replaced, or the table was rebuilt", "occurrences": 1, "recorded_at": "2027-01-01T09:47:56.137689Z", "acknowledged_at": null, "acknowledged_by": null, "last_recorded_at": "2027-01-01T09:47:56.137689Z"}, {"id": "epoch-01a2d0a6-192d-7d5e-977e-d92956c7cd84", "cause": "database_replaced", "detail": "the database was replaced or restored, and its unsent rows went with it", "occurrences": 1, "recorded_at": "2027-01-01T09:47:56.327053Z", "acknowledged_at": null, "acknowledged_by": null, "last_recorded_at": "2027-01-01T09:47:56.327053Z"}]', false),
	(6, 2, 1, 'samples', 'telemetry', 4, '{}', DEFAULT, false, 0, 0, 0, 0, NULL, 1, 1, -1, false, false, false, '[["ec2a732ca7f1ca198210e1ab2d29c2c805fb6e5b308c2633c0143786b84ab0d1", 6]]', '{}', '{samples}', 0, NULL, NULL, NULL, 1798796881303475, '2027-01-01 09:48:00.311886+00', '2027-01-01 09:48:00.295708+00', 1, NULL, NULL, '[]', '[]', false),
	(7, 2, 1, 'bulk', 'rows', 4, '{"volume": {"since": "2027-01-01T09:48:01.856615Z", "reason": "10 staged rows exceed the cap of 5"}, "schema_review": {"since": "2027-01-01T09:48:01.856615Z", "reason": "schema review 7 is not approved"}}', DEFAULT, false, 6978, 6, 60, 8324, '01a2d0a6-2f7c-7f7f-9b6b-c0b6f7ac98d6', 1, 60, -1, false, false, false, '[["26382105551a82bc5f0acb1705dbef3eaf8ac4c59f847133ef42f5458adcc113", 7]]', '{7}', '{}', 0, NULL, NULL, '2027-01-01 09:48:01.856615+00', 1798796881856617, '2027-01-01 09:48:03.209709+00', '2027-01-01 09:48:01.85436+00', 1, NULL, NULL, '[]', '[]', false),
	(10, 1, 2, 'orders', 'rows', 3, '{"volume": {"since": "2027-01-01T09:48:03.573212Z", "reason": "10 staged rows exceed the cap of 9"}, "schema_review": {"since": "2027-01-01T09:48:03.573212Z", "reason": "schema review 10 is not approved"}}', DEFAULT, false, 0, 1, 10, 1392, '01a2d0a6-35d3-744e-a767-860465e65488', 1, 10, 10, true, false, false, '[["0db47bac7b22fa56385b122f63251c641db2a54b9ca38d1623becd967147699a", 10]]', '{10}', '{}', 0, NULL, NULL, '2027-01-01 09:48:03.573212+00', 1798796883573215, '2027-01-01 09:48:03.573212+00', '2027-01-01 09:48:03.572164+00', 1, NULL, '1:-311155713668354358', '[]', '[]', false),
	(12, 1, 2, 'readings', 'rows', 3, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2d0a6-35f1-7aca-b7ce-9cbcae6352df', 1, 17, 17, true, false, false, '[["a56d983bdaeff01a3454ff761ac9a9ab9a37a16892b633e13390bbb5ca24ebff", 12]]', '{}', '{readings}', 0, NULL, NULL, NULL, 1798796885407343, '2027-01-01 09:48:05.407342+00', '2027-01-01 09:48:03.572164+00', 1, NULL, '8:911776947861980139', '[]', '[]', false),
	(11, 1, 2, 'parts', 'rows', 3, '{"materialization": {"since": "2027-01-01T09:48:09.647734Z", "reason": "5 mirror writes failed: new row for relation \"parts\" violates check constraint \"few\""}}', DEFAULT, false, 0, 1, 3, 864, '01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd', 1, 13, 13, true, false, false, '[["dcfbc13ac793b04b6ed4905393c1c5c778d98261f31d49bd0faf535caad42f71", 11]]', '{}', '{parts}', 5, 'new row for relation "parts" violates check constraint "few"', NULL, '2027-01-01 09:48:10.647734+00', 1798796889647736, '2027-01-01 09:48:05.617849+00', '2027-01-01 09:48:03.572164+00', 1, NULL, '4:2787730254198950034', '[]', '[]', false),
	(9, 1, 2, 'notes', 'rows', 3, '{"operator": {"since": "2027-01-01T09:48:09.762411Z", "reason": "paused by up#1: audit"}}', DEFAULT, false, 0, 0, 0, 0, '01a2d0a6-35cf-7165-82c9-b9a7985118fc', 1, 10, 10, true, false, false, '[["06971c897445c97e850a2a4fe3388fd065a4a8349290a2de1ee5d73d6d3c02ac", 9]]', '{}', '{notes}', 0, NULL, NULL, NULL, 1798796889762412, '2027-01-01 09:48:03.573212+00', '2027-01-01 09:48:03.572164+00', 1, NULL, '1:-5311102608449439699', '[]', '[]', false),
	(8, 1, 2, 'log', 'rows', 3, '{"operator": {"since": "2027-01-01T09:48:16.158023Z", "reason": "paused by up#1: audit"}}', DEFAULT, false, 0, 0, 0, 0, '01a2d0a6-35b8-79f3-8d10-4c764373051f', 1, 10, 10, true, false, false, '[["8e6bffe203ce58129ff2d9e2e39f5a772cb881a410f1f57b3b616fd7c8d5f409", 8]]', '{}', '{log}', 0, NULL, NULL, NULL, 1798796896158024, '2027-01-01 09:48:03.573212+00', '2027-01-01 09:48:03.572164+00', 1, NULL, '1:9215326665624449743', '[]', '[]', false),
	(13, 1, 2, 'sites', 'rows', 3, '{}', DEFAULT, false, 0, 0, 0, 0, '01a2d0a6-360f-75ca-b745-bd2f33ebd737', 1, 10, 10, true, false, false, '[["bac352d8b50d9ff0e20aca5eb83feba1025e53eca95729e9fcee6b473ee11ebd", 13]]', '{}', '{sites}', 0, NULL, NULL, NULL, 1798796885189123, '2027-01-01 09:48:03.698864+00', '2027-01-01 09:48:03.698223+00', 1, NULL, '1:5287842790523430461', '[]', '[]', false);


INSERT INTO tidegate.enrolment_tokens OVERRIDING SYSTEM VALUE VALUES
	(1, 3, 'image', '\x9ab1a41dd86e0736282f3e8f76dc79246a5eb480848cb64fe11a7232019f9878', false, 5, 1, '2027-01-01 09:47:49.155381+00', '2027-01-31 09:47:49.155381+00', NULL),
	(2, 3, 'leaked', '\xbb71dedee5eeae9d0d2f1f9c08292d96b5ed9abc59659180d65271b7884f111a', false, 5, 0, '2027-01-01 09:48:00.030813+00', '2027-01-31 09:48:00.030813+00', '2027-01-01 09:48:00.045995+00');


INSERT INTO tidegate.events VALUES
	(1798796872523990, 'integration.edge_schema_review.queued.v1', 'test_676382c3ec', 'till', 'customers', '2027-01-01 09:47:52.403836+00', '{"event":"ReviewQueued","event_id":"ad97317c-6e53-5bc3-b530-94dbc57c203b","occurred_at":"2027-01-01T09:47:52.403836Z","source":"test_676382c3ec","source_table":"customers","review_id":1,"schema_hash":"04dd04c466c2c452d4f54b9c6d6238b8922a2d3258fd4b1855688f8a0c24c341","classification":"ambiguous","action_version":1,"device":"till"}'),
	(1798796872523991, 'integration.edge_schema_review.queued.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:52.403836+00', '{"event":"ReviewQueued","event_id":"90a0b8c5-6d74-5532-a53e-466c7811b674","occurred_at":"2027-01-01T09:47:52.403836Z","source":"test_676382c3ec","source_table":"sales","review_id":2,"schema_hash":"215a995063bc8cebaeb9f33f492a5ee8af163665b4f1892bce10dde7faba221b","classification":"ambiguous","action_version":1,"device":"till"}'),
	(1798796872523992, 'integration.edge_schema_review.queued.v1', 'test_676382c3ec', 'till', 'visits', '2027-01-01 09:47:52.403836+00', '{"event":"ReviewQueued","event_id":"78bb756b-c601-5053-8e91-68321a884bf9","occurred_at":"2027-01-01T09:47:52.403836Z","source":"test_676382c3ec","source_table":"visits","review_id":3,"schema_hash":"f5d2e8b4312c3ac16322e658d9b49428a9796b06f0ca814257379f58b38da290","classification":"ambiguous","action_version":1,"device":"till"}'),
	(1798796872523993, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_676382c3ec', 'till', 'customers', '2027-01-01 09:47:52.403836+00', '{"event":"IngestionPaused","event_id":"eb06d8e2-7db0-51da-a6d8-3ce18eabcd4c","occurred_at":"2027-01-01T09:47:52.403836Z","source":"test_676382c3ec","source_table":"customers","device":"till","lineage_id":1,"state_version":1798796872403836,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 1 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":3}'),
	(1798796872523994, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:52.403836+00', '{"event":"IngestionPaused","event_id":"c98a9dd1-db89-5834-ba16-063fca268423","occurred_at":"2027-01-01T09:47:52.403836Z","source":"test_676382c3ec","source_table":"sales","device":"till","lineage_id":2,"state_version":1798796872403836,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 2 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":3}'),
	(1798796872523995, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_676382c3ec', 'till', 'visits', '2027-01-01 09:47:52.403836+00', '{"event":"IngestionPaused","event_id":"a5a0a78a-2fa4-5568-ac14-5e68fe962403","occurred_at":"2027-01-01T09:47:52.403836Z","source":"test_676382c3ec","source_table":"visits","device":"till","lineage_id":3,"state_version":1798796872403836,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 3 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":3}'),
	(1798796872944236, 'integration.edge_schema_review.approved.v1', 'test_676382c3ec', NULL, 'sales', '2027-01-01 09:47:52.824845+00', '{"event":"ReviewApproved","event_id":"0403f99f-1020-5f04-968c-20ca8cec4949","occurred_at":"2027-01-01T09:47:52.824845Z","source":"test_676382c3ec","source_table":"sales","review_id":2,"schema_hash":"215a995063bc8cebaeb9f33f492a5ee8af163665b4f1892bce10dde7faba221b","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"sales"}'),
	(1798796873035068, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:52.962711+00', '{"event":"IngestionResumed","event_id":"d959b019-b608-595c-b433-4760238b1f7e","occurred_at":"2027-01-01T09:47:52.962711Z","source":"test_676382c3ec","source_table":"sales","device":"till","lineage_id":2,"state_version":1798796872962711,"released_hold":"schema_review","staged_rows":3,"staged_bytes":909,"server_watermark":3}'),
	(1798796873317714, 'integration.edge_schema_review.approved.v1', 'test_676382c3ec', NULL, 'customers', '2027-01-01 09:47:53.07386+00', '{"event":"ReviewApproved","event_id":"1bf1faef-0b0c-56af-a160-da3c4a7b4c7a","occurred_at":"2027-01-01T09:47:53.073860Z","source":"test_676382c3ec","source_table":"customers","review_id":1,"schema_hash":"04dd04c466c2c452d4f54b9c6d6238b8922a2d3258fd4b1855688f8a0c24c341","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"customers"}'),
	(1798796873464720, 'integration.edge_export_segment.materialized.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:53.022265+00', '{"event":"SegmentMaterialized","event_id":"a9cb7c4d-493c-52fc-a00b-f83652a1f2e6","occurred_at":"2027-01-01T09:47:53.022265Z","source":"test_676382c3ec","source_table":"sales","device":"till","lineage_id":2,"state_version":1798796873022265,"journal_epoch":"01a2d0a6-05c6-7547-9fc4-52ecca7cffb2","row_count":3,"first_commit_seq":1,"last_commit_seq":3}'),
	(1798796873464721, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_676382c3ec', 'till', 'customers', '2027-01-01 09:47:53.3618+00', '{"event":"IngestionResumed","event_id":"5b4c0c89-2266-59a8-a62f-ddb3073f7cd9","occurred_at":"2027-01-01T09:47:53.361800Z","source":"test_676382c3ec","source_table":"customers","device":"till","lineage_id":1,"state_version":1798796873361800,"released_hold":"schema_review","staged_rows":3,"staged_bytes":1032,"server_watermark":3}'),
	(1798796873625749, 'integration.edge_export_segment.materialized.v1', 'test_676382c3ec', 'till', 'customers', '2027-01-01 09:47:53.488678+00', '{"event":"SegmentMaterialized","event_id":"1d10739f-f8b8-5f5d-8dde-f40d7ef59571","occurred_at":"2027-01-01T09:47:53.488678Z","source":"test_676382c3ec","source_table":"customers","device":"till","lineage_id":1,"state_version":1798796873488678,"journal_epoch":"01a2d0a6-0a78-7e56-80ae-753892c3f20f","row_count":3,"first_commit_seq":1,"last_commit_seq":3}'),
	(1798796873760830, 'integration.edge_schema_review.approved.v1', 'test_676382c3ec', NULL, 'visits', '2027-01-01 09:47:53.576952+00', '{"event":"ReviewApproved","event_id":"5e06ff23-b257-5464-a12d-d1f3b974c964","occurred_at":"2027-01-01T09:47:53.576952Z","source":"test_676382c3ec","source_table":"visits","review_id":3,"schema_hash":"f5d2e8b4312c3ac16322e658d9b49428a9796b06f0ca814257379f58b38da290","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"visits"}'),
	(1798796873898533, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_676382c3ec', 'till', 'visits', '2027-01-01 09:47:53.868584+00', '{"event":"IngestionResumed","event_id":"ee6a709d-1164-5698-97fa-23c5943b803b","occurred_at":"2027-01-01T09:47:53.868584Z","source":"test_676382c3ec","source_table":"visits","device":"till","lineage_id":3,"state_version":1798796873868584,"released_hold":"schema_review","staged_rows":3,"staged_bytes":1070,"server_watermark":3}'),
	(1798796873965073, 'integration.edge_export_segment.materialized.v1', 'test_676382c3ec', 'till', 'visits', '2027-01-01 09:47:53.900537+00', '{"event":"SegmentMaterialized","event_id":"36117bbd-4749-5997-bbdf-b09406c9c9c3","occurred_at":"2027-01-01T09:47:53.900537Z","source":"test_676382c3ec","source_table":"visits","device":"till","lineage_id":3,"state_version":1798796873900537,"journal_epoch":"01a2d0a6-05c7-720b-96cf-d803fa775820","row_count":3,"first_commit_seq":1,"last_commit_seq":3}'),
	(1798796876179321, 'integration.edge_table_lineage.gap_recorded.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:56.137689+00', '{"event":"GapRecorded","event_id":"267b9750-5fae-57c6-b675-dffa9eb4193d","occurred_at":"2027-01-01T09:47:56.137689Z","source":"test_676382c3ec","source_table":"sales","device":"till","lineage_id":2,"state_version":1798796876137689,"cause":"journal_broken","detail":"the database was restored or replaced, or its journal of changes was made anew"}'),
	(1798796876179322, 'integration.edge_table_lineage.gap_recorded.v1', 'test_676382c3ec', 'till', 'visits', '2027-01-01 09:47:56.137689+00', '{"event":"GapRecorded","event_id":"ad8b0b02-a2b1-5269-9a7e-c5f6b6b4e1f3","occurred_at":"2027-01-01T09:47:56.137689Z","source":"test_676382c3ec","source_table":"visits","device":"till","lineage_id":3,"state_version":1798796876137689,"cause":"journal_broken","detail":"the database was restored or replaced, or the table was rebuilt"}'),
	(1798796876486145, 'integration.edge_table_lineage.generation_began.v1', 'test_676382c3ec', 'till', 'customers', '2027-01-01 09:47:56.327053+00', '{"event":"GenerationBegan","event_id":"5149abf1-06ac-5b8e-9376-1656ddc8f71e","occurred_at":"2027-01-01T09:47:56.327053Z","source":"test_676382c3ec","source_table":"customers","device":"till","lineage_id":1,"state_version":1798796876327053,"generation":2,"journal_epoch":"01a2d0a6-19c8-737f-b8df-20329103f4d3","keep_history":false}'),
	(1798796876486146, 'integration.edge_table_lineage.generation_began.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:56.327053+00', '{"event":"GenerationBegan","event_id":"7b905da0-8b1b-5184-875b-9fd3c0c7b99a","occurred_at":"2027-01-01T09:47:56.327053Z","source":"test_676382c3ec","source_table":"sales","device":"till","lineage_id":2,"state_version":1798796876327053,"generation":2,"journal_epoch":"01a2d0a6-192b-7b0f-8702-f2c79a862b0c","keep_history":false}'),
	(1798796876486147, 'integration.edge_table_lineage.gap_recorded.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:56.327053+00', '{"event":"GapRecorded","event_id":"bc02c538-3423-5c1a-8054-c2e2704afc6a","occurred_at":"2027-01-01T09:47:56.327053Z","source":"test_676382c3ec","source_table":"sales","device":"till","lineage_id":2,"state_version":1798796876327054,"cause":"database_replaced","detail":"the database was replaced or restored, and its unsent rows went with it"}'),
	(1798796876486148, 'integration.edge_table_lineage.generation_began.v1', 'test_676382c3ec', 'till', 'visits', '2027-01-01 09:47:56.327053+00', '{"event":"GenerationBegan","event_id":"d87c6020-4cad-56aa-9e6e-05582da2b2be","occurred_at":"2027-01-01T09:47:56.327053Z","source":"test_676382c3ec","source_table":"visits","device":"till","lineage_id":3,"state_version":1798796876327053,"generation":2,"journal_epoch":"01a2d0a6-192d-7d5e-977e-d92956c7cd84","keep_history":true}'),
	(1798796876486149, 'integration.edge_table_lineage.gap_recorded.v1', 'test_676382c3ec', 'till', 'visits', '2027-01-01 09:47:56.327053+00', '{"event":"GapRecorded","event_id":"dc3ca207-ead1-517c-929c-3fc88677f077","occurred_at":"2027-01-01T09:47:56.327053Z","source":"test_676382c3ec","source_table":"visits","device":"till","lineage_id":3,"state_version":1798796876327054,"cause":"database_replaced","detail":"the database was replaced or restored, and its unsent rows went with it"}'),
	(1798796876486150, 'integration.edge_export_segment.materialized.v1', 'test_676382c3ec', 'till', 'customers', '2027-01-01 09:47:56.327053+00', '{"event":"SegmentMaterialized","event_id":"73c1b790-5534-5a2b-8c9e-0a107fc71760","occurred_at":"2027-01-01T09:47:56.327053Z","source":"test_676382c3ec","source_table":"customers","device":"till","lineage_id":1,"state_version":1798796876327054,"journal_epoch":"01a2d0a6-19c8-737f-b8df-20329103f4d3","row_count":1,"first_commit_seq":1,"last_commit_seq":1}'),
	(1798796876486151, 'integration.edge_export_segment.materialized.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:56.327053+00', '{"event":"SegmentMaterialized","event_id":"794a558d-85dc-546c-b1a1-063ace181c9b","occurred_at":"2027-01-01T09:47:56.327053Z","source":"test_676382c3ec","source_table":"sales","device":"till","lineage_id":2,"state_version":1798796876327055,"journal_epoch":"01a2d0a6-192b-7b0f-8702-f2c79a862b0c","row_count":2,"first_commit_seq":1,"last_commit_seq":2}'),
	(1798796876486152, 'integration.edge_export_segment.materialized.v1', 'test_676382c3ec', 'till', 'visits', '2027-01-01 09:47:56.327053+00', '{"event":"SegmentMaterialized","event_id":"ba0e5e16-2d4a-579d-b02d-04ef516f4e18","occurred_at":"2027-01-01T09:47:56.327053Z","source":"test_676382c3ec","source_table":"visits","device":"till","lineage_id":3,"state_version":1798796876327055,"journal_epoch":"01a2d0a6-192d-7d5e-977e-d92956c7cd84","row_count":0,"first_commit_seq":1,"last_commit_seq":1}'),
	(1798796878212220, 'integration.edge_export_segment.materialized.v1', 'test_676382c3ec', 'till', 'sales', '2027-01-01 09:47:58.151519+00', '{"event":"SegmentMaterialized","event_id":"d3010265-e9cc-5af8-b9aa-ac73c4194a2d","occurred_at":"2027-01-01T09:47:58.151519Z","source":"test_676382c3ec","source_table":"sales","device":"till","lineage_id":2,"state_version":1798796878151519,"journal_epoch":"01a2d0a6-192b-7b0f-8702-f2c79a862b0c","row_count":1,"first_commit_seq":3,"last_commit_seq":3}'),
	(1798796878844362, 'integration.edge_schema_review.queued.v1', 'test_676382c3ec', 'spare', 'notes', '2027-01-01 09:47:58.766869+00', '{"event":"ReviewQueued","event_id":"4fe96391-53b7-553b-86f6-eb99bef99450","occurred_at":"2027-01-01T09:47:58.766869Z","source":"test_676382c3ec","source_table":"notes","review_id":4,"schema_hash":"7d4778cf1948d7ee2f8f7cb89e6fc9e49bc55b10b1cbf997d348a9f202f64402","classification":"ambiguous","action_version":1,"device":"spare"}'),
	(1798796878844363, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_676382c3ec', 'spare', 'notes', '2027-01-01 09:47:58.766869+00', '{"event":"IngestionPaused","event_id":"5214e27c-6c3c-521a-b8cb-1c750e552c23","occurred_at":"2027-01-01T09:47:58.766869Z","source":"test_676382c3ec","source_table":"notes","device":"spare","lineage_id":4,"state_version":1798796878766869,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 4 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":2}'),
	(1798796879031930, 'integration.edge_schema_review.approved.v1', 'test_676382c3ec', NULL, 'notes', '2027-01-01 09:47:58.952637+00', '{"event":"ReviewApproved","event_id":"e6a63409-8b30-5563-bdde-dc5ecf28b2bb","occurred_at":"2027-01-01T09:47:58.952637Z","source":"test_676382c3ec","source_table":"notes","review_id":4,"schema_hash":"7d4778cf1948d7ee2f8f7cb89e6fc9e49bc55b10b1cbf997d348a9f202f64402","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"notes"}'),
	(1798796879092218, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_676382c3ec', 'spare', 'notes', '2027-01-01 09:47:59.040124+00', '{"event":"IngestionResumed","event_id":"ce1ae3e6-bf84-50c3-bd84-f1b43506847d","occurred_at":"2027-01-01T09:47:59.040124Z","source":"test_676382c3ec","source_table":"notes","device":"spare","lineage_id":4,"state_version":1798796879040124,"released_hold":"schema_review","staged_rows":2,"staged_bytes":616,"server_watermark":2}'),
	(1798796879166296, 'integration.edge_export_segment.materialized.v1', 'test_676382c3ec', 'spare', 'notes', '2027-01-01 09:47:59.084526+00', '{"event":"SegmentMaterialized","event_id":"1fee9355-7c3b-5d59-913f-7828782e9659","occurred_at":"2027-01-01T09:47:59.084526Z","source":"test_676382c3ec","source_table":"notes","device":"spare","lineage_id":4,"state_version":1798796879084526,"journal_epoch":"01a2d0a6-2386-74cc-9c9c-c656b1fb3eae","row_count":2,"first_commit_seq":1,"last_commit_seq":2}'),
	(1798796880460837, 'integration.edge_schema_review.queued.v1', 'test_b07662b23f', 'meter', 'counters', '2027-01-01 09:48:00.311886+00', '{"event":"ReviewQueued","event_id":"866ee9d8-cab5-5f57-9ba2-957b54302c01","occurred_at":"2027-01-01T09:48:00.311886Z","source":"test_b07662b23f","source_table":"counters","review_id":5,"schema_hash":"642c0728fd02b52717bfab7d7fe56edaddd703c4800ef0e125080d6c04175897","classification":"ambiguous","action_version":1,"device":"meter"}'),
	(1798796880460838, 'integration.edge_schema_review.queued.v1', 'test_b07662b23f', 'meter', 'samples', '2027-01-01 09:48:00.311886+00', '{"event":"ReviewQueued","event_id":"60eb544c-43f1-5668-b867-dcbb5d17a4bd","occurred_at":"2027-01-01T09:48:00.311886Z","source":"test_b07662b23f","source_table":"samples","review_id":6,"schema_hash":"ec2a732ca7f1ca198210e1ab2d29c2c805fb6e5b308c2633c0143786b84ab0d1","classification":"ambiguous","action_version":1,"device":"meter"}'),
	(1798796880460839, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_b07662b23f', 'meter', 'counters', '2027-01-01 09:48:00.311886+00', '{"event":"IngestionPaused","event_id":"c4683f76-818c-5af5-8520-859b8757e9fa","occurred_at":"2027-01-01T09:48:00.311886Z","source":"test_b07662b23f","source_table":"counters","device":"meter","lineage_id":5,"state_version":1798796880311886,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 5 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":3}'),
	(1798796880460840, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_b07662b23f', 'meter', 'samples', '2027-01-01 09:48:00.311886+00', '{"event":"IngestionPaused","event_id":"8a347c52-259c-5e94-8562-4a94782d5c52","occurred_at":"2027-01-01T09:48:00.311886Z","source":"test_b07662b23f","source_table":"samples","device":"meter","lineage_id":6,"state_version":1798796880311886,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 6 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":1}'),
	(1798796880703341, 'integration.edge_schema_review.approved.v1', 'test_b07662b23f', NULL, 'counters', '2027-01-01 09:48:00.557185+00', '{"event":"ReviewApproved","event_id":"bad83f8f-b3dc-5b2b-8ff0-5dce9cd92e8c","occurred_at":"2027-01-01T09:48:00.557185Z","source":"test_b07662b23f","source_table":"counters","review_id":5,"schema_hash":"642c0728fd02b52717bfab7d7fe56edaddd703c4800ef0e125080d6c04175897","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"counters"}'),
	(1798796880774255, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_b07662b23f', 'meter', 'counters', '2027-01-01 09:48:00.716599+00', '{"event":"IngestionResumed","event_id":"d1cda5e8-4974-5bc4-8025-7ea09937fefd","occurred_at":"2027-01-01T09:48:00.716599Z","source":"test_b07662b23f","source_table":"counters","device":"meter","lineage_id":5,"state_version":1798796880716599,"released_hold":"schema_review","staged_rows":3,"staged_bytes":800,"server_watermark":3}'),
	(1798796880944762, 'integration.edge_export_segment.materialized.v1', 'test_b07662b23f', 'meter', 'counters', '2027-01-01 09:48:00.795348+00', '{"event":"SegmentMaterialized","event_id":"9f5fe2d5-a406-529a-9d87-848acbc52bfb","occurred_at":"2027-01-01T09:48:00.795348Z","source":"test_b07662b23f","source_table":"counters","device":"meter","lineage_id":5,"state_version":1798796880795348,"journal_epoch":"01a2d0a6-2920-711c-9e62-9bbdaf178a9f","row_count":3,"first_commit_seq":1,"last_commit_seq":3}'),
	(1798796881244319, 'integration.edge_schema_review.approved.v1', 'test_b07662b23f', NULL, 'samples', '2027-01-01 09:48:01.111684+00', '{"event":"ReviewApproved","event_id":"72306484-de32-5be2-8632-89391a502511","occurred_at":"2027-01-01T09:48:01.111684Z","source":"test_b07662b23f","source_table":"samples","review_id":6,"schema_hash":"ec2a732ca7f1ca198210e1ab2d29c2c805fb6e5b308c2633c0143786b84ab0d1","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"samples"}'),
	(1798796881306860, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_b07662b23f', 'meter', 'samples', '2027-01-01 09:48:01.251528+00', '{"event":"IngestionResumed","event_id":"2b8e32c3-ffe3-56a1-825d-9b935e7e2ef5","occurred_at":"2027-01-01T09:48:01.251528Z","source":"test_b07662b23f","source_table":"samples","device":"meter","lineage_id":6,"state_version":1798796881251528,"released_hold":"schema_review","staged_rows":1,"staged_bytes":433,"server_watermark":1}'),
	(1798796881374074, 'integration.edge_export_segment.materialized.v1', 'test_b07662b23f', 'meter', 'samples', '2027-01-01 09:48:01.303475+00', '{"event":"SegmentMaterialized","event_id":"a5605a21-e4cd-5113-b3d8-c703fcc2ed07","occurred_at":"2027-01-01T09:48:01.303475Z","source":"test_b07662b23f","source_table":"samples","device":"meter","lineage_id":6,"state_version":1798796881303475,"journal_epoch":null,"row_count":1,"first_commit_seq":1,"last_commit_seq":1}'),
	(1798796881683136, 'integration.edge_export_segment.materialized.v1', 'test_b07662b23f', 'meter', 'counters', '2027-01-01 09:48:01.558309+00', '{"event":"SegmentMaterialized","event_id":"1dc4670b-9a7d-54cb-a311-9a9a5fdcd160","occurred_at":"2027-01-01T09:48:01.558309Z","source":"test_b07662b23f","source_table":"counters","device":"meter","lineage_id":5,"state_version":1798796881558309,"journal_epoch":"01a2d0a6-2920-711c-9e62-9bbdaf178a9f","row_count":2,"first_commit_seq":7,"last_commit_seq":8}'),
	(1798796881974536, 'integration.edge_schema_review.queued.v1', 'test_b07662b23f', 'meter', 'bulk', '2027-01-01 09:48:01.856615+00', '{"event":"ReviewQueued","event_id":"95d23fad-d0bd-511c-bad8-13e122fe5050","occurred_at":"2027-01-01T09:48:01.856615Z","source":"test_b07662b23f","source_table":"bulk","review_id":7,"schema_hash":"26382105551a82bc5f0acb1705dbef3eaf8ac4c59f847133ef42f5458adcc113","classification":"ambiguous","action_version":1,"device":"meter"}'),
	(1798796881974537, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_b07662b23f', 'meter', 'bulk', '2027-01-01 09:48:01.856615+00', '{"event":"IngestionPaused","event_id":"c579c4c1-92a7-58f4-92e0-47abcfa9c7f5","occurred_at":"2027-01-01T09:48:01.856615Z","source":"test_b07662b23f","source_table":"bulk","device":"meter","lineage_id":7,"state_version":1798796881856615,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 7 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798796881974538, 'integration.edge_ingest_control.requested.v1', 'test_b07662b23f', 'meter', 'bulk', '2027-01-01 09:48:01.856615+00', '{"event":"ControlRequested","event_id":"364bea11-9e8b-5a60-be92-57d11f68d5f4","occurred_at":"2027-01-01T09:48:01.856615Z","source":"test_b07662b23f","source_table":"bulk","device":"meter","lineage_id":7,"state_version":1798796881856616,"control_id":"e0d25280-c375-501e-a9b4-070db5b13a80","control_kind":"pause_lineage","server_watermark":10,"journal_epoch":"01a2d0a6-2f7c-7f7f-9b6b-c0b6f7ac98d6","reason":"10 staged rows exceed the cap of 5"}'),
	(1798796881974539, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_b07662b23f', 'meter', 'bulk', '2027-01-01 09:48:01.856615+00', '{"event":"IngestionPaused","event_id":"15a5135d-f2a4-5bb8-b753-9aa7acf5b4f9","occurred_at":"2027-01-01T09:48:01.856615Z","source":"test_b07662b23f","source_table":"bulk","device":"meter","lineage_id":7,"state_version":1798796881856617,"hold":"volume","holds":["schema_review","volume"],"reason":"10 staged rows exceed the cap of 5","staged_rows":10,"staged_bytes":1346,"server_watermark":10}'),
	(1798796883712401, 'integration.edge_schema_review.queued.v1', 'test_ba25bed876', 'gateway', 'log', '2027-01-01 09:48:03.573212+00', '{"event":"ReviewQueued","event_id":"7732207f-c7db-52d6-a961-802a050e61a4","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"log","review_id":8,"schema_hash":"8e6bffe203ce58129ff2d9e2e39f5a772cb881a410f1f57b3b616fd7c8d5f409","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798796883712402, 'integration.edge_schema_review.queued.v1', 'test_ba25bed876', 'gateway', 'notes', '2027-01-01 09:48:03.573212+00', '{"event":"ReviewQueued","event_id":"74529715-0cee-5dbe-8790-2d15464d38c4","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"notes","review_id":9,"schema_hash":"06971c897445c97e850a2a4fe3388fd065a4a8349290a2de1ee5d73d6d3c02ac","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798796883712403, 'integration.edge_schema_review.queued.v1', 'test_ba25bed876', 'gateway', 'orders', '2027-01-01 09:48:03.573212+00', '{"event":"ReviewQueued","event_id":"458d09b3-b40e-5ed3-98bf-132f7b899783","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"orders","review_id":10,"schema_hash":"0db47bac7b22fa56385b122f63251c641db2a54b9ca38d1623becd967147699a","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798796883712404, 'integration.edge_schema_review.queued.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:03.573212+00', '{"event":"ReviewQueued","event_id":"2b40e573-85c8-56b5-903c-bbd3cbca6b0e","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"parts","review_id":11,"schema_hash":"dcfbc13ac793b04b6ed4905393c1c5c778d98261f31d49bd0faf535caad42f71","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798796883712405, 'integration.edge_schema_review.queued.v1', 'test_ba25bed876', 'gateway', 'readings', '2027-01-01 09:48:03.573212+00', '{"event":"ReviewQueued","event_id":"8a85d8c8-0200-5a84-b6d4-204369c4e6da","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"readings","review_id":12,"schema_hash":"a56d983bdaeff01a3454ff761ac9a9ab9a37a16892b633e13390bbb5ca24ebff","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798796883712406, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'log', '2027-01-01 09:48:03.573212+00', '{"event":"IngestionPaused","event_id":"524fc0b4-b78f-528f-926f-b8205fd88ed6","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"log","device":"gateway","lineage_id":8,"state_version":1798796883573212,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 8 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798796883712407, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'notes', '2027-01-01 09:48:03.573212+00', '{"event":"IngestionPaused","event_id":"e69df0a2-0d97-5180-a4c0-17bdaddea9a7","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"notes","device":"gateway","lineage_id":9,"state_version":1798796883573212,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 9 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798796883712408, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'orders', '2027-01-01 09:48:03.573212+00', '{"event":"IngestionPaused","event_id":"f3b73174-ed73-51b8-8d98-728b3a0b9927","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"orders","device":"gateway","lineage_id":10,"state_version":1798796883573212,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 10 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798796883712409, 'integration.edge_ingest_control.requested.v1', 'test_ba25bed876', 'gateway', 'orders', '2027-01-01 09:48:03.573212+00', '{"event":"ControlRequested","event_id":"59d336c4-1416-5f62-b984-ab32192910bd","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"orders","device":"gateway","lineage_id":10,"state_version":1798796883573213,"control_id":"ea225919-371d-5b84-b1a0-3f3b4489356b","control_kind":"pause_lineage","server_watermark":10,"journal_epoch":"01a2d0a6-35d3-744e-a767-860465e65488","reason":"10 staged rows exceed the cap of 9"}'),
	(1798796883712410, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'orders', '2027-01-01 09:48:03.573212+00', '{"event":"IngestionPaused","event_id":"c16e68f2-4f83-55ac-86b2-f26359666ef9","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"orders","device":"gateway","lineage_id":10,"state_version":1798796883573214,"hold":"volume","holds":["schema_review","volume"],"reason":"10 staged rows exceed the cap of 9","staged_rows":10,"staged_bytes":1392,"server_watermark":10}'),
	(1798796883712411, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:03.573212+00', '{"event":"IngestionPaused","event_id":"5ac515da-176a-576a-9ffa-31ff4e3f41fa","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796883573212,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 11 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798796883712412, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'readings', '2027-01-01 09:48:03.573212+00', '{"event":"IngestionPaused","event_id":"70480aec-ac9f-5846-9378-8577727afbc5","occurred_at":"2027-01-01T09:48:03.573212Z","source":"test_ba25bed876","source_table":"readings","device":"gateway","lineage_id":12,"state_version":1798796883573212,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 12 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798796883880395, 'integration.edge_schema_review.queued.v1', 'test_ba25bed876', 'gateway', 'sites', '2027-01-01 09:48:03.698864+00', '{"event":"ReviewQueued","event_id":"d0e249be-e7d4-56f1-924a-a736a2b5cafa","occurred_at":"2027-01-01T09:48:03.698864Z","source":"test_ba25bed876","source_table":"sites","review_id":13,"schema_hash":"bac352d8b50d9ff0e20aca5eb83feba1025e53eca95729e9fcee6b473ee11ebd","classification":"ambiguous","action_version":1,"device":"gateway"}'),
	(1798796883880396, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'sites', '2027-01-01 09:48:03.698864+00', '{"event":"IngestionPaused","event_id":"5dbde72c-7851-5aaf-ae87-985f381a859d","occurred_at":"2027-01-01T09:48:03.698864Z","source":"test_ba25bed876","source_table":"sites","device":"gateway","lineage_id":13,"state_version":1798796883698864,"hold":"schema_review","holds":["schema_review"],"reason":"schema review 13 is not approved","staged_rows":0,"staged_bytes":0,"server_watermark":10}'),
	(1798796884150016, 'integration.edge_schema_review.approved.v1', 'test_ba25bed876', NULL, 'readings', '2027-01-01 09:48:04.080335+00', '{"event":"ReviewApproved","event_id":"15aa7ac3-128c-5f21-bd92-ddf68343c64c","occurred_at":"2027-01-01T09:48:04.080335Z","source":"test_ba25bed876","source_table":"readings","review_id":12,"schema_hash":"a56d983bdaeff01a3454ff761ac9a9ab9a37a16892b633e13390bbb5ca24ebff","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"readings"}'),
	(1798796884176146, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_ba25bed876', 'gateway', 'readings', '2027-01-01 09:48:04.151631+00', '{"event":"IngestionResumed","event_id":"7125bbe0-c3fc-5bff-9b35-3ee984372910","occurred_at":"2027-01-01T09:48:04.151631Z","source":"test_ba25bed876","source_table":"readings","device":"gateway","lineage_id":12,"state_version":1798796884151631,"released_hold":"schema_review","staged_rows":10,"staged_bytes":2645,"server_watermark":10}'),
	(1798796884230507, 'integration.edge_export_segment.materialized.v1', 'test_ba25bed876', 'gateway', 'readings', '2027-01-01 09:48:04.174305+00', '{"event":"SegmentMaterialized","event_id":"10498542-f6d2-5ca7-864c-e2a550d1226a","occurred_at":"2027-01-01T09:48:04.174305Z","source":"test_ba25bed876","source_table":"readings","device":"gateway","lineage_id":12,"state_version":1798796884174305,"journal_epoch":"01a2d0a6-35f1-7aca-b7ce-9cbcae6352df","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798796884364363, 'integration.edge_schema_review.approved.v1', 'test_ba25bed876', NULL, 'parts', '2027-01-01 09:48:04.316483+00', '{"event":"ReviewApproved","event_id":"4bee0d5a-0ce9-5fb6-aa5e-429cc65e5a41","occurred_at":"2027-01-01T09:48:04.316483Z","source":"test_ba25bed876","source_table":"parts","review_id":11,"schema_hash":"dcfbc13ac793b04b6ed4905393c1c5c778d98261f31d49bd0faf535caad42f71","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"parts"}'),
	(1798796884408703, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:04.371465+00', '{"event":"IngestionResumed","event_id":"b4d16dc0-0988-50b8-b3e5-4dcad2b4c268","occurred_at":"2027-01-01T09:48:04.371465Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796884371465,"released_hold":"schema_review","staged_rows":10,"staged_bytes":1390,"server_watermark":10}'),
	(1798796884472820, 'integration.edge_export_segment.materialized.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:04.409425+00', '{"event":"SegmentMaterialized","event_id":"c6e0240a-c71a-5704-9388-c2f03db29124","occurred_at":"2027-01-01T09:48:04.409425Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796884409425,"journal_epoch":"01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798796884668738, 'integration.edge_schema_review.approved.v1', 'test_ba25bed876', NULL, 'notes', '2027-01-01 09:48:04.601484+00', '{"event":"ReviewApproved","event_id":"8d49f62f-4390-5fbb-b332-122edd003c3c","occurred_at":"2027-01-01T09:48:04.601484Z","source":"test_ba25bed876","source_table":"notes","review_id":9,"schema_hash":"06971c897445c97e850a2a4fe3388fd065a4a8349290a2de1ee5d73d6d3c02ac","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"notes"}'),
	(1798796884700425, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_ba25bed876', 'gateway', 'notes', '2027-01-01 09:48:04.678881+00', '{"event":"IngestionResumed","event_id":"bfde071a-679c-5a63-8a82-5ee46201051c","occurred_at":"2027-01-01T09:48:04.678881Z","source":"test_ba25bed876","source_table":"notes","device":"gateway","lineage_id":9,"state_version":1798796884678881,"released_hold":"schema_review","staged_rows":10,"staged_bytes":1520,"server_watermark":10}'),
	(1798796884758009, 'integration.edge_export_segment.materialized.v1', 'test_ba25bed876', 'gateway', 'notes', '2027-01-01 09:48:04.700084+00', '{"event":"SegmentMaterialized","event_id":"2e459412-0a66-5bc9-b942-0faddc234c86","occurred_at":"2027-01-01T09:48:04.700084Z","source":"test_ba25bed876","source_table":"notes","device":"gateway","lineage_id":9,"state_version":1798796884700084,"journal_epoch":"01a2d0a6-35cf-7165-82c9-b9a7985118fc","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798796884880510, 'integration.edge_schema_review.approved.v1', 'test_ba25bed876', NULL, 'log', '2027-01-01 09:48:04.829453+00', '{"event":"ReviewApproved","event_id":"e34c19d3-226e-5acd-8d10-42c9e270dede","occurred_at":"2027-01-01T09:48:04.829453Z","source":"test_ba25bed876","source_table":"log","review_id":8,"schema_hash":"8e6bffe203ce58129ff2d9e2e39f5a772cb881a410f1f57b3b616fd7c8d5f409","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"log"}'),
	(1798796884903303, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_ba25bed876', 'gateway', 'log', '2027-01-01 09:48:04.880234+00', '{"event":"IngestionResumed","event_id":"6ac10222-a633-5857-93cf-93f839adc7fc","occurred_at":"2027-01-01T09:48:04.880234Z","source":"test_ba25bed876","source_table":"log","device":"gateway","lineage_id":8,"state_version":1798796884880234,"released_hold":"schema_review","staged_rows":10,"staged_bytes":1426,"server_watermark":10}'),
	(1798796884939749, 'integration.edge_export_segment.materialized.v1', 'test_ba25bed876', 'gateway', 'log', '2027-01-01 09:48:04.898657+00', '{"event":"SegmentMaterialized","event_id":"7a260d29-de93-5384-ac96-c6bc46c7cd44","occurred_at":"2027-01-01T09:48:04.898657Z","source":"test_ba25bed876","source_table":"log","device":"gateway","lineage_id":8,"state_version":1798796884898657,"journal_epoch":"01a2d0a6-35b8-79f3-8d10-4c764373051f","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798796885126808, 'integration.edge_schema_review.approved.v1', 'test_ba25bed876', NULL, 'sites', '2027-01-01 09:48:05.048699+00', '{"event":"ReviewApproved","event_id":"cd117f1e-276f-57f5-baf9-bc2ec20db39b","occurred_at":"2027-01-01T09:48:05.048699Z","source":"test_ba25bed876","source_table":"sites","review_id":13,"schema_hash":"bac352d8b50d9ff0e20aca5eb83feba1025e53eca95729e9fcee6b473ee11ebd","classification":"ambiguous","action_version":2,"actor":"up#1","mirror_table":"sites"}'),
	(1798796885191539, 'integration.edge_table_lineage.ingestion_resumed.v1', 'test_ba25bed876', 'gateway', 'sites', '2027-01-01 09:48:05.140506+00', '{"event":"IngestionResumed","event_id":"78a5841e-30a3-5f88-9046-6c8c11146bfe","occurred_at":"2027-01-01T09:48:05.140506Z","source":"test_ba25bed876","source_table":"sites","device":"gateway","lineage_id":13,"state_version":1798796885140506,"released_hold":"schema_review","staged_rows":10,"staged_bytes":1390,"server_watermark":10}'),
	(1798796885256030, 'integration.edge_export_segment.materialized.v1', 'test_ba25bed876', 'gateway', 'sites', '2027-01-01 09:48:05.189123+00', '{"event":"SegmentMaterialized","event_id":"fed44bda-b1c0-5dc2-8798-72d55dd39e07","occurred_at":"2027-01-01T09:48:05.189123Z","source":"test_ba25bed876","source_table":"sites","device":"gateway","lineage_id":13,"state_version":1798796885189123,"journal_epoch":"01a2d0a6-360f-75ca-b745-bd2f33ebd737","row_count":10,"first_commit_seq":1,"last_commit_seq":10}'),
	(1798796885441758, 'integration.edge_export_segment.materialized.v1', 'test_ba25bed876', 'gateway', 'readings', '2027-01-01 09:48:05.407342+00', '{"event":"SegmentMaterialized","event_id":"1b17611f-de7d-523a-b7a1-320ae0f72cf6","occurred_at":"2027-01-01T09:48:05.407342Z","source":"test_ba25bed876","source_table":"readings","device":"gateway","lineage_id":12,"state_version":1798796885407342,"journal_epoch":"01a2d0a6-35f1-7aca-b7ce-9cbcae6352df","row_count":7,"first_commit_seq":11,"last_commit_seq":17}'),
	(1798796885676144, 'integration.edge_export_segment.materialization_failed.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:05.617849+00', '{"event":"SegmentFailed","event_id":"ff995bf3-e1b8-5b11-a6fe-ed1a6a3978f8","occurred_at":"2027-01-01T09:48:05.617849Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796885617849,"journal_epoch":"01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":1}'),
	(1798796886649670, 'integration.edge_export_segment.materialization_failed.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:06.623474+00', '{"event":"SegmentFailed","event_id":"0c46680c-e951-54fe-bc7e-d64e29db49be","occurred_at":"2027-01-01T09:48:06.623474Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796886623474,"journal_epoch":"01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":2}'),
	(1798796887653933, 'integration.edge_export_segment.materialization_failed.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:07.629782+00', '{"event":"SegmentFailed","event_id":"50c2cdfa-f3db-5a67-a1fa-1cf54da7ac1c","occurred_at":"2027-01-01T09:48:07.629782Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796887629782,"journal_epoch":"01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":3}'),
	(1798796888674255, 'integration.edge_export_segment.materialization_failed.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:08.635219+00', '{"event":"SegmentFailed","event_id":"1b2c2e42-1317-522e-bbf5-d63d7cea4f07","occurred_at":"2027-01-01T09:48:08.635219Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796888635219,"journal_epoch":"01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":4}'),
	(1798796889698837, 'integration.edge_export_segment.materialization_failed.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:09.647734+00', '{"event":"SegmentFailed","event_id":"fac307e8-398c-5a4d-b85a-38e48795ab1c","occurred_at":"2027-01-01T09:48:09.647734Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796889647734,"journal_epoch":"01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd","row_count":3,"first_commit_seq":11,"last_commit_seq":13,"error":"new row for relation \"parts\" violates check constraint \"few\"","failure_count":5}'),
	(1798796889698838, 'integration.edge_ingest_control.requested.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:09.647734+00', '{"event":"ControlRequested","event_id":"3517bb5f-eaa7-52b3-b41c-86744f386703","occurred_at":"2027-01-01T09:48:09.647734Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796889647735,"control_id":"f6f64da1-964a-5b0d-8bf9-c30d6d2b0c91","control_kind":"pause_lineage","server_watermark":13,"journal_epoch":"01a2d0a6-35dc-7932-a2e7-9b12e24ce9fd","reason":"5 mirror writes failed: new row for relation \"parts\" violates check constraint \"few\""}'),
	(1798796889698839, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'parts', '2027-01-01 09:48:09.647734+00', '{"event":"IngestionPaused","event_id":"ba8a4701-dc2c-5f3d-ae5c-8821dbbd782b","occurred_at":"2027-01-01T09:48:09.647734Z","source":"test_ba25bed876","source_table":"parts","device":"gateway","lineage_id":11,"state_version":1798796889647736,"hold":"materialization","holds":["materialization"],"reason":"5 mirror writes failed: new row for relation \"parts\" violates check constraint \"few\"","staged_rows":3,"staged_bytes":864,"server_watermark":13}'),
	(1798796889782043, 'integration.edge_ingest_control.requested.v1', 'test_ba25bed876', 'gateway', 'notes', '2027-01-01 09:48:09.762411+00', '{"event":"ControlRequested","event_id":"4ab61294-f136-5049-85c0-4a6653e71790","occurred_at":"2027-01-01T09:48:09.762411Z","source":"test_ba25bed876","source_table":"notes","device":"gateway","lineage_id":9,"state_version":1798796889762411,"control_id":"f61a0f75-2a29-5909-8908-efb373adeeb2","control_kind":"pause_lineage","server_watermark":10,"journal_epoch":"01a2d0a6-35cf-7165-82c9-b9a7985118fc","reason":"paused by up#1: audit"}'),
	(1798796889782044, 'integration.edge_table_lineage.ingestion_paused.v1', 'test_ba25bed876', 'gateway', 'notes', '2027-01-01 09:48:09.762411+00', '{"event":"IngestionPaused","event_id":"a1a35a28-fa4d-5030-a3dc-c89d53500596","occurred_at":"2027-01-01T09:48:09.762411Z","source":"test_ba25bed876","source_table":"notes","device":"gateway","lineage_id":9,"state_version":1798796889762412,"hold":"operator","holds":["operator"],"reason":"paused by up#1: audit","staged_rows":0,"staged_bytes":0,"server_watermark":10}');


INSERT INTO tidegate.heartbeats VALUES
	('worker', 'host-11875', '2027-01-01 09:48:12.055237+00', '[]');


INSERT INTO tidegate.ingress_checkpoints VALUES
	(0, 'aB+KmwJUQnCmTWXITaxXmQ', 0),
	(1, 'aB+KmwJUQnCmTWXITaxXmQ', 0),
	(5, 'aB+KmwJUQnCmTWXITaxXmQ', 0),
	(6, 'aB+KmwJUQnCmTWXITaxXmQ', 0),
	(7, 'aB+KmwJUQnCmTWXITaxXmQ', 0),
	(2, 'aB+KmwJUQnCmTWXITaxXmQ', 7),
	(4, 'aB+KmwJUQnCmTWXITaxXmQ', 20),
	(3, 'aB+KmwJUQnCmTWXITaxXmQ', 8);


INSERT INTO tidegate.ingress_positions VALUES
	(2, 4, 20, 1798796883873),
	(1, 3, 8, 1798796889910),
	(3, 2, 7, 1798796883358);


INSERT INTO tidegate.migrations VALUES
	(1, '2027-01-01 09:47:32.284417+00'),
	(2, '2027-01-01 09:47:32.284417+00'),
	(3, '2027-01-01 09:47:32.284417+00'),
	(4, '2027-01-01 09:47:32.284417+00'),
	(5, '2027-01-01 09:47:32.284417+00'),
	(6, '2027-01-01 09:47:32.284417+00'),
	(7, '2027-01-01 09:47:32.284417+00'),
	(8, '2027-01-01 09:47:32.284417+00'),
	(9, '2027-01-01 09:47:32.284417+00'),
	(10, '2027-01-01 09:47:32.284417+00'),
	(11, '2027-01-01 09:47:32.284417+00'),
	(12, '2027-01-01 09:47:32.284417+00'),
	(13, '2027-01-01 09:47:32.284417+00'),
	(14, '2027-01-01 09:47:32.284417+00');


INSERT INTO tidegate.mirror_columns VALUES
	(3, 'sales', 'id', '{id}'),
	(3, 'sales', 'label', '{label}'),
	(3, 'customers', 'id', '{id}'),
	(3, 'customers', 'label', '{label}'),
	(3, 'customers', 'phone', '{phone}'),
	(3, 'visits', 'at', '{at}'),
	(3, 'visits', 'id', '{id}'),
	(3, 'visits', 'label', '{label}'),
	(3, 'notes', 'id', '{id}'),
	(2, 'counters', 'id', '{id}'),
	(2, 'counters', 'n', '{n}'),
	(2, 'samples', 'volts', '{volts}'),
	(1, 'readings', 'celsius', '{celsius}'),
	(1, 'readings', 'count', '{count}'),
	(1, 'readings', 'id', '{id}'),
	(1, 'readings', 'label', '{label}'),
	(1, 'readings', 'raw', '{raw}'),
	(1, 'readings', 'taken', '{taken}'),
	(1, 'parts', 'id', '{id}'),
	(1, 'parts', 'label', '{label}'),
	(1, 'notes', 'id', '{id}'),
	(1, 'notes', 'label', '{label}'),
	(1, 'log', 'id', '{id}'),
	(1, 'log', 'label', '{label}'),
	(1, 'sites', 'id', '{id}'),
	(1, 'sites', 'label', '{label}');


INSERT INTO tidegate.mirror_tables VALUES
	(3, 'sales', 'sales', 'rows', 'sales__history', '_mirrored_at', NULL, NULL),
	(3, 'visits', 'visits', 'rows', NULL, '_mirrored_at', '{"column": "at", "interval": "year", "ticks_per_second": null}', NULL),
	(3, 'customers', 'customers', 'rows', 'customers__history', '_mirrored_at', NULL, NULL),
	(3, 'notes', 'notes', 'rows', NULL, '_mirrored_at', NULL, NULL),
	(2, 'counters', 'counters', 'rows', NULL, '_mirrored_at', NULL, NULL),
	(2, 'samples', 'samples', 'telemetry', NULL, '_mirrored_at', NULL, NULL),
	(1, 'readings', 'readings', 'rows', NULL, '_mirrored_at', NULL, NULL),
	(1, 'parts', 'parts', 'rows', NULL, '_mirrored_at', NULL, NULL),
	(1, 'notes', 'notes', 'rows', NULL, '_mirrored_at', NULL, NULL),
	(1, 'log', 'log', 'rows', NULL, '_mirrored_at', NULL, NULL),
	(1, 'sites', 'sites', 'rows', NULL, '_mirrored_at', NULL, NULL);


INSERT INTO tidegate.outbox OVERRIDING SYSTEM VALUE VALUES
	(63, '2027-01-01 09:48:16.157548+00', '\x83ae666f726d61745f76657273696f6e01a66576656e7473928da56576656e74b0436f6e74726f6c526571756573746564a86576656e745f6964d92436393732316237312d616539362d356462302d623366392d643030633134623536666637ab6f636375727265645f6174d7ff25acf5606b377660a6736f75726365af746573745f62613235626564383736ac736f757263655f7461626c65a36c6f67a6646576696365a767617465776179aa6c696e656167655f696408ad73746174655f76657273696f6ecf000663ff0a04c147aa636f6e74726f6c5f6964d92436613835363564642d303134382d356332622d613861392d323264636331323862303662ac636f6e74726f6c5f6b696e64ad70617573655f6c696e65616765b07365727665725f77617465726d61726b0aad6a6f75726e616c5f65706f6368d92430316132643061362d333562382d373966332d386431302d346337363433373330353166a6726561736f6eb570617573656420627920757023313a2061756469748ea56576656e74af496e67657374696f6e506175736564a86576656e745f6964d92465666365613863302d313165622d356464332d623365372d636363356564306531313936ab6f636375727265645f6174d7ff25acf5606b377660a6736f75726365af746573745f62613235626564383736ac736f757263655f7461626c65a36c6f67a6646576696365a767617465776179aa6c696e656167655f696408ad73746174655f76657273696f6ecf000663ff0a04c148a4686f6c64a86f70657261746f72a5686f6c647391a86f70657261746f72a6726561736f6eb570617573656420627920757023313a206175646974ab7374616765645f726f777300ac7374616765645f627974657300b07365727665725f77617465726d61726b0aa9646f776e6c696e6b7390');


INSERT INTO tidegate.outranked_epochs VALUES
	(1, '01a2d0a6-0a78-7e56-80ae-753892c3f20f', 2),
	(2, '01a2d0a6-05c6-7547-9fc4-52ecca7cffb2', 2),
	(3, '01a2d0a6-05c7-720b-96cf-d803fa775820', 2);


INSERT INTO tidegate.presence_checks VALUES
	(1, '2027-01-01 09:48:11.366066+00', '2027-01-01 09:47:50.586225+00'),
	(2, '2027-01-01 09:48:11.377975+00', '2027-01-01 09:47:50.675436+00'),
	(3, '2027-01-01 09:48:11.390648+00', '2027-01-01 09:47:50.708909+00');


INSERT INTO tidegate.row_outbox OVERRIDING SYSTEM VALUE VALUES
	('integration.rows.test_676382c3ec.notes', 7, '2027-01-01 09:48:14.067912+00', 2, 295, '\x86ae666f726d61745f76657273696f6e01a9736368656d615f6964ce169a69e7a46b65797392c40e73706172652f7b226964223a317dc40e73706172652f7b226964223a327da66265666f726592c40402020200c40402020400a5616674657292c40100c40100a47265737492c45b1e746573745f363736333832633365630a73706172650a6e6f746573106f70657261746f7200000000107b226964223a317d0264d2fdb28ada68403836666163653761343839363533393137383864376231633262393965653632c45b1e746573745f363736333832633365630a73706172650a6e6f746573106f70657261746f7200000000107b226964223a327d0264d2fdb28ada68403866333665663365363261633636346633666636383761613662323132626532');


INSERT INTO tidegate.row_schemas VALUES
	(691126499, 'integration.rows.test_676382c3ec.sales', 1, '{"type": "record", "name": "Envelope", "namespace": "integration.rows.test_676382c3ec.sales", "doc": "A change to a row, on integration.rows.test_676382c3ec.sales", "fields": [{"name": "before", "type": ["null", {"type": "record", "name": "Row", "fields": [{"name": "id", "type": ["null", "long"], "default": null}, {"name": "label", "type": ["null", "string"], "default": null}, {"name": "_exact", "type": ["null", "string"], "default": null}]}], "doc": "The mirror''s previous row", "default": null}, {"name": "after", "type": ["null", "Row"], "doc": "The row now. Null in a delete", "default": null}, {"name": "source", "type": {"type": "record", "name": "Source", "fields": [{"name": "source", "type": "string", "doc": "The data source"}, {"name": "device", "type": "string", "doc": "The device''s name"}, {"name": "source_table", "type": "string", "doc": "The table''s name on the device"}, {"name": "reason", "type": "string", "doc": "device, sweep, rekeyed, operator or backfill"}, {"name": "journal_epoch", "type": ["null", "string"], "doc": "The device''s name for the epoch, if known"}, {"name": "epoch", "type": "int", "doc": "Counts the lineage''s epochs from 1, or 0 in an operator''s delete"}, {"name": "generation", "type": "int", "doc": "The life of the device''s database, from 1"}, {"name": "commit_seq", "type": "long", "doc": "The change''s number in its epoch, or 0 if it has none"}, {"name": "key", "type": "string", "doc": "The row''s key, as in the mirror''s _key"}]}, "doc": "Its origin"}, {"name": "op", "type": "string", "doc": "c: create, u: update, d: delete, r: a snapshot''s row"}, {"name": "ts_ms", "type": "long", "doc": "When the mirror was written, in milliseconds since 1970"}, {"name": "event_id", "type": "string", "doc": "The same in each delivery of this event"}, {"name": "omitted", "type": {"type": "array", "items": "string"}, "doc": "Which of before and after are null only because the event was too large", "default": []}]}'),
	(379218407, 'integration.rows.test_676382c3ec.notes', 1, '{"type": "record", "name": "Envelope", "namespace": "integration.rows.test_676382c3ec.notes", "doc": "A change to a row, on integration.rows.test_676382c3ec.notes", "fields": [{"name": "before", "type": ["null", {"type": "record", "name": "Row", "fields": [{"name": "id", "type": ["null", "long"], "default": null}, {"name": "_exact", "type": ["null", "string"], "default": null}]}], "doc": "The mirror''s previous row", "default": null}, {"name": "after", "type": ["null", "Row"], "doc": "The row now. Null in a delete", "default": null}, {"name": "source", "type": {"type": "record", "name": "Source", "fields": [{"name": "source", "type": "string", "doc": "The data source"}, {"name": "device", "type": "string", "doc": "The device''s name"}, {"name": "source_table", "type": "string", "doc": "The table''s name on the device"}, {"name": "reason", "type": "string", "doc": "device, sweep, rekeyed, operator or backfill"}, {"name": "journal_epoch", "type": ["null", "string"], "doc": "The device''s name for the epoch, if known"}, {"name": "epoch", "type": "int", "doc": "Counts the lineage''s epochs from 1, or 0 in an operator''s delete"}, {"name": "generation", "type": "int", "doc": "The life of the device''s database, from 1"}, {"name": "commit_seq", "type": "long", "doc": "The change''s number in its epoch, or 0 if it has none"}, {"name": "key", "type": "string", "doc": "The row''s key, as in the mirror''s _key"}]}, "doc": "Its origin"}, {"name": "op", "type": "string", "doc": "c: create, u: update, d: delete, r: a snapshot''s row"}, {"name": "ts_ms", "type": "long", "doc": "When the mirror was written, in milliseconds since 1970"}, {"name": "event_id", "type": "string", "doc": "The same in each delivery of this event"}, {"name": "omitted", "type": {"type": "array", "items": "string"}, "doc": "Which of before and after are null only because the event was too large", "default": []}]}');


INSERT INTO tidegate.row_topics VALUES
	('integration.rows.test_676382c3ec.sales', 'test_676382c3ec', 'sales', '[{"name": "id", "type": "bigint", "column": "id", "source": "id"}, {"name": "label", "type": "text", "column": "label", "source": "label"}, {"name": "_exact", "type": "text", "column": "_exact", "source": null}]', 691126499, NULL, NULL, 0, NULL),
	('integration.rows.test_676382c3ec.notes', 'test_676382c3ec', 'notes', '[{"name": "id", "type": "bigint", "column": "id", "source": "id"}, {"name": "_exact", "type": "text", "column": "_exact", "source": null}]', 379218407, NULL, NULL, 0, NULL);


INSERT INTO tidegate.schema_reviews OVERRIDING SYSTEM VALUE VALUES
	(2, 3, 'sales', 'a94c7a9f33cd294e2d0bbf9565d2321e11ed33e6a6f6d7b4fa259d3516917f2b', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "indexes": [], "inferred": false, "schema_hash": "215a995063bc8cebaeb9f33f492a5ee8af163665b4f1892bce10dde7faba221b", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "sales", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:47:52.40205+00', '2027-01-01 09:47:52.876227+00', 'up#1', NULL, 3),
	(3, 3, 'visits', 'a2debb88ad7908c08bc4119711928e02fe3918a03f26c2a1018b054fd0ef3e67', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}, {"name": "at", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "NUMERIC"}], "indexes": [], "inferred": false, "schema_hash": "f5d2e8b4312c3ac16322e658d9b49428a9796b06f0ca814257379f58b38da290", "declared_types": {"at": "DATETIME", "id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "visits", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null, "numbers_as_text": false}, {"name": "at", "type": "timestamp", "source": "at", "affinity": "NUMERIC", "spelling": {"zone": "", "separator": " ", "fraction_digits": 0}, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:47:52.40205+00', '2027-01-01 09:47:53.692156+00', 'up#1', NULL, 3),
	(4, 3, 'notes', '657c85a5b0893575d5e85cdbe5d1a821b0c91ab7d277c5580d9c70d366384537', '{"kind": "rows", "columns": [{"name": "id", "not_null": true, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}], "indexes": [], "inferred": false, "schema_hash": "7d4778cf1948d7ee2f8f7cb89e6fc9e49bc55b10b1cbf997d348a9f202f64402", "declared_types": {}}', 'ambiguous', 'approved', 2, '{"table": "notes", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:47:58.763243+00', '2027-01-01 09:47:58.986449+00', 'up#1', NULL, 4),
	(1, 3, 'customers', '73456ce4fe2370b4602260d67a0142cebdc15667731d9f4da2875a8561d1a2a1', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}, {"name": "phone", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "indexes": [], "inferred": false, "schema_hash": "04dd04c466c2c452d4f54b9c6d6238b8922a2d3258fd4b1855688f8a0c24c341", "declared_types": {"id": "INTEGER", "label": "TEXT", "phone": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "customers", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null, "numbers_as_text": false}], "ignored": ["phone"]}', '2027-01-01 09:47:52.40205+00', '2027-01-01 09:47:53.175414+00', 'up#1', NULL, 3),
	(5, 2, 'counters', 'f5949ac6948f2f50517595a251b8e06d80c1f56acb0143afc3655327f6cde541', '{"kind": "rows", "columns": [{"name": "id", "not_null": true, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "n", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "INTEGER"}], "indexes": [], "inferred": false, "schema_hash": "642c0728fd02b52717bfab7d7fe56edaddd703c4800ef0e125080d6c04175897", "declared_types": {}}', 'ambiguous', 'approved', 2, '{"table": "counters", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "n", "type": "bigint", "source": "n", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:48:00.295708+00', '2027-01-01 09:48:00.618145+00', 'up#1', NULL, 1),
	(6, 2, 'samples', '671e1dcc6563932d493a541062ea9c6bc214af2ebc3963cd032c5e02390c43a8', '{"kind": "telemetry", "columns": [{"name": "volts", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": ""}], "indexes": [], "inferred": true, "schema_hash": "ec2a732ca7f1ca198210e1ab2d29c2c805fb6e5b308c2633c0143786b84ab0d1", "declared_types": {}}', 'ambiguous', 'approved', 2, '{"table": "samples", "columns": [{"name": "volts", "type": "double precision", "source": "volts", "affinity": "", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:48:00.295708+00', '2027-01-01 09:48:01.196381+00', 'up#1', NULL, 1),
	(7, 2, 'bulk', '32199a12af1d0ac81d99e4d26d82b975fe9117c7b1dcfd35d802ae797ed0e0d1', '{"kind": "rows", "columns": [{"name": "id", "not_null": true, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "n", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "INTEGER"}], "indexes": [], "inferred": false, "schema_hash": "26382105551a82bc5f0acb1705dbef3eaf8ac4c59f847133ef42f5458adcc113", "declared_types": {}}', 'ambiguous', 'queued', 1, NULL, '2027-01-01 09:48:01.85436+00', NULL, NULL, NULL, 1),
	(10, 1, 'orders', '1f65377dbf4055a862049f7a7ebb3d656c620eb7e668b8f2fed886a33fd1d134', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "indexes": [], "inferred": false, "schema_hash": "0db47bac7b22fa56385b122f63251c641db2a54b9ca38d1623becd967147699a", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'queued', 1, NULL, '2027-01-01 09:48:03.572164+00', NULL, NULL, NULL, 2),
	(8, 1, 'log', 'a71fab7c77174c20a756f0bdc83e3357b9d93088dba2d2b72c1494d62fe75d0f', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "indexes": [], "inferred": false, "schema_hash": "8e6bffe203ce58129ff2d9e2e39f5a772cb881a410f1f57b3b616fd7c8d5f409", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "log", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:48:03.572164+00', '2027-01-01 09:48:04.851466+00', 'up#1', NULL, 2),
	(12, 1, 'readings', 'cdf6c2f41cfe0c58cdc27e8091caf559a087c9c44708196e8cca8eba8767e3fc', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "taken", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "NUMERIC"}, {"name": "celsius", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "REAL"}, {"name": "count", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}, {"name": "raw", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "BLOB"}], "indexes": [], "inferred": false, "schema_hash": "a56d983bdaeff01a3454ff761ac9a9ab9a37a16892b633e13390bbb5ca24ebff", "declared_types": {"id": "INTEGER", "raw": "BLOB", "count": "INTEGER", "label": "TEXT", "taken": "DATETIME", "celsius": "REAL"}}', 'ambiguous', 'approved', 2, '{"table": "readings", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "taken", "type": "timestamp", "source": "taken", "affinity": "NUMERIC", "spelling": {"zone": "", "separator": " ", "fraction_digits": 0}, "numbers_as_text": false}, {"name": "celsius", "type": "double precision", "source": "celsius", "affinity": "REAL", "spelling": null, "numbers_as_text": false}, {"name": "count", "type": "bigint", "source": "count", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null, "numbers_as_text": false}, {"name": "raw", "type": "bytea", "source": "raw", "affinity": "BLOB", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:48:03.572164+00', '2027-01-01 09:48:04.110444+00', 'up#1', NULL, 2),
	(11, 1, 'parts', 'e179bed1bf11a8a5ba221725c7ddc252c9167dd47186d28bf7c7bf074dc1d3ab', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "indexes": [], "inferred": false, "schema_hash": "dcfbc13ac793b04b6ed4905393c1c5c778d98261f31d49bd0faf535caad42f71", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "parts", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:48:03.572164+00', '2027-01-01 09:48:04.338393+00', 'up#1', NULL, 2),
	(9, 1, 'notes', '72031440a43602fb8ae593e5dfc2957e974b431a4b550ba23b88504feb736646', '{"kind": "rows", "columns": [{"name": "id", "not_null": true, "pk_ordinal": 2, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": true, "pk_ordinal": 1, "decl_type_affinity": "TEXT"}], "indexes": [], "inferred": false, "schema_hash": "06971c897445c97e850a2a4fe3388fd065a4a8349290a2de1ee5d73d6d3c02ac", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "notes", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:48:03.572164+00', '2027-01-01 09:48:04.639443+00', 'up#1', NULL, 2),
	(13, 1, 'sites', '4d28f174f1cd97c40ce36292cd6709e7b751bdd3cfc388f0275606423306d78e', '{"kind": "rows", "columns": [{"name": "id", "not_null": false, "pk_ordinal": 1, "decl_type_affinity": "INTEGER"}, {"name": "label", "not_null": false, "pk_ordinal": 0, "decl_type_affinity": "TEXT"}], "indexes": [], "inferred": false, "schema_hash": "bac352d8b50d9ff0e20aca5eb83feba1025e53eca95729e9fcee6b473ee11ebd", "declared_types": {"id": "INTEGER", "label": "TEXT"}}', 'ambiguous', 'approved', 2, '{"table": "sites", "columns": [{"name": "id", "type": "bigint", "source": "id", "affinity": "INTEGER", "spelling": null, "numbers_as_text": false}, {"name": "label", "type": "text", "source": "label", "affinity": "TEXT", "spelling": null, "numbers_as_text": false}], "ignored": []}', '2027-01-01 09:48:03.698223+00', '2027-01-01 09:48:05.0793+00', 'up#1', NULL, 2);


INSERT INTO tidegate.source_leases VALUES
	(1, '', 1, '2027-01-01 09:48:18.00789+00'),
	(3, '', 1, '2027-01-01 09:48:18.00789+00'),
	(2, '', 1, '2027-01-01 09:48:18.00789+00');


INSERT INTO tidegate.source_metrics VALUES
	(1, '2027-01-01 09:48:10+00', 'in_flight_bytes_max', 1710),
	(3, '2027-01-01 09:48:00+00', 'bytes_parsed', 706),
	(2, '2027-01-01 09:48:00+00', 'halted_seconds', 0.008078074999957607),
	(3, '2027-01-01 09:48:00+00', 'bytes_received', 706),
	(3, '2027-01-01 09:48:00+00', 'latency_seconds', 0.07053685188293457),
	(3, '2027-01-01 09:48:00+00', 'latency_seconds_max', 0.07053685188293457),
	(3, '2027-01-01 09:48:00+00', 'messages_parsed', 1),
	(3, '2027-01-01 09:48:00+00', 'messages_received', 1),
	(2, '2027-01-01 09:48:00+00', 'messages_rejected:lineage_over_capacity', 1),
	(3, '2027-01-01 09:47:50+00', 'bytes_parsed', 3990),
	(3, '2027-01-01 09:47:50+00', 'bytes_received', 3990),
	(3, '2027-01-01 09:47:50+00', 'latency_seconds', 1.3742148876190186),
	(3, '2027-01-01 09:47:50+00', 'latency_seconds_max', 0.25554585456848145),
	(3, '2027-01-01 09:47:50+00', 'messages_parsed', 10),
	(3, '2027-01-01 09:47:50+00', 'messages_received', 10),
	(3, '2027-01-01 09:47:50+00', 'rows_staged', 11),
	(3, '2027-01-01 09:47:50+00', 'rows_mirrored', 15),
	(3, '2027-01-01 09:47:50+00', 'in_flight_bytes_max', 4667),
	(1, '2027-01-01 09:48:00+00', 'rows_mirrored', 57),
	(2, '2027-01-01 09:48:00+00', 'in_flight_bytes_max', 2787),
	(2, '2027-01-01 09:48:00+00', 'rows_mirrored', 6),
	(2, '2027-01-01 09:48:00+00', 'bytes_duplicate', 1346),
	(2, '2027-01-01 09:48:00+00', 'bytes_rejected', 1411),
	(2, '2027-01-01 09:48:00+00', 'messages_duplicate', 1),
	(1, '2027-01-01 09:48:00+00', 'rows_staged', 63),
	(2, '2027-01-01 09:48:00+00', 'messages_rejected', 2),
	(2, '2027-01-01 09:48:00+00', 'messages_rejected:invalid_json', 1),
	(2, '2027-01-01 09:48:00+00', 'bytes_parsed', 11027),
	(2, '2027-01-01 09:48:00+00', 'bytes_received', 13784),
	(2, '2027-01-01 09:48:00+00', 'latency_seconds', 1.9616725444793701),
	(2, '2027-01-01 09:48:00+00', 'latency_seconds_max', 0.20342731475830078),
	(2, '2027-01-01 09:48:00+00', 'messages_parsed', 17),
	(2, '2027-01-01 09:48:00+00', 'messages_received', 20),
	(1, '2027-01-01 09:48:00+00', 'bytes_parsed', 3144),
	(2, '2027-01-01 09:48:00+00', 'rows_staged', 64),
	(1, '2027-01-01 09:48:00+00', 'bytes_received', 3144),
	(1, '2027-01-01 09:48:00+00', 'latency_seconds', 1.3078582286834717),
	(1, '2027-01-01 09:48:00+00', 'latency_seconds_max', 0.21253252029418945),
	(1, '2027-01-01 09:48:00+00', 'messages_parsed', 12),
	(1, '2027-01-01 09:48:00+00', 'messages_received', 12),
	(3, '2027-01-01 09:48:00+00', 'in_flight_bytes_max', 706),
	(1, '2027-01-01 09:48:00+00', 'in_flight_bytes_max', 11767),
	(2, '2027-01-01 09:48:10+00', 'in_flight_bytes_max', 1879),
	(3, '2027-01-01 09:48:10+00', 'in_flight_bytes_max', 992);


INSERT INTO tidegate.source_states VALUES
	(2, 1879, NULL, 0, 0, 0, NULL, NULL),
	(1, 1710, NULL, 0, 0, 0, NULL, NULL),
	(3, 992, NULL, 0, 0, 0, NULL, NULL);


INSERT INTO tidegate.sources OVERRIDING SYSTEM VALUE VALUES
	(1, 'test_ba25bed876', '{"tables": {"orders": {"history": null, "retention": null, "row_events": null, "row_events_backfill": null, "history_retention_days": null, "resume_threshold_percent": null, "max_pending_rows_per_lineage": 9, "max_pending_bytes_per_lineage": null}}, "history": "displaced", "row_events": false, "in_flight_bytes": 10000000, "row_outbox_bytes": 67108864, "auto_approve_tables": [], "messages_per_second": null, "row_events_backfill": false, "incoming_queue_bytes": 50000000, "offline_after_seconds": 180, "history_retention_days": 90, "identity_alone_seconds": 120, "allow_additive_continue": false, "resume_threshold_percent": 80, "max_pending_bytes_per_source": 21474836480, "max_pending_rows_per_lineage": 100000, "materialization_failure_limit": 5, "max_pending_bytes_per_lineage": 1073741824}', true, 'tidegate-cff9a816cc7394940999abb4ea7c4256', '2027-01-01 09:47:48.329446+00', NULL, '{_devices,_tables}'),
	(3, 'test_676382c3ec', '{"tables": {"notes": {"history": null, "retention": null, "row_events": true, "row_events_backfill": null, "history_retention_days": null, "resume_threshold_percent": null, "max_pending_rows_per_lineage": null, "max_pending_bytes_per_lineage": null}, "sales": {"history": "all", "retention": null, "row_events": true, "row_events_backfill": null, "history_retention_days": null, "resume_threshold_percent": null, "max_pending_rows_per_lineage": null, "max_pending_bytes_per_lineage": null}, "visits": {"history": null, "retention": {"days": 36500, "column": "at"}, "row_events": null, "row_events_backfill": null, "history_retention_days": null, "resume_threshold_percent": null, "max_pending_rows_per_lineage": null, "max_pending_bytes_per_lineage": null}}, "history": "displaced", "row_events": false, "in_flight_bytes": 10000000, "row_outbox_bytes": 67108864, "auto_approve_tables": [], "messages_per_second": null, "row_events_backfill": false, "incoming_queue_bytes": 50000000, "offline_after_seconds": 180, "history_retention_days": 90, "identity_alone_seconds": 120, "allow_additive_continue": false, "resume_threshold_percent": 80, "max_pending_bytes_per_source": 21474836480, "max_pending_rows_per_lineage": 100000, "materialization_failure_limit": 5, "max_pending_bytes_per_lineage": 1073741824}', true, 'tidegate-bf469c2daea1918d1fda4c0b3a72f6f9', '2027-01-01 09:47:49.00165+00', NULL, '{_devices,_tables}'),
	(2, 'test_b07662b23f', '{"tables": {"bulk": {"history": null, "retention": null, "row_events": null, "row_events_backfill": null, "history_retention_days": null, "resume_threshold_percent": null, "max_pending_rows_per_lineage": 5, "max_pending_bytes_per_lineage": null}}, "history": "displaced", "row_events": false, "in_flight_bytes": 10000000, "row_outbox_bytes": 67108864, "auto_approve_tables": [], "messages_per_second": null, "row_events_backfill": false, "incoming_queue_bytes": 50000000, "offline_after_seconds": 180, "history_retention_days": 90, "identity_alone_seconds": 120, "allow_additive_continue": false, "resume_threshold_percent": 80, "max_pending_bytes_per_source": 21474836480, "max_pending_rows_per_lineage": 100000, "materialization_failure_limit": 5, "max_pending_bytes_per_lineage": 1073741824}', true, 'tidegate-88d615fd8a1f2199bd0f0cd990ffbe8c', '2027-01-01 09:47:48.538912+00', NULL, '{_devices,_tables}');


INSERT INTO tidegate.staged_batches OVERRIDING SYSTEM VALUE VALUES
	(7, 7, 7, 1, false, NULL, 10, 1346, '2027-01-01 09:48:01.85436+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132643061362d326637632d373234392d613939652d336636376534366635343232222c20226a6f75726e616c5f65706f6368223a202230316132643061362d326637632d376637662d396236622d633062366637616339386436222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a20312c20226c6173745f636f6d6d69745f736571223a2031302c2022726f7773223a205b7b22636f6d6d69745f736571223a20312c20226f70223a2022696e73657274222c2022706b223a207b226964223a20307d2c2022726f77223a207b226964223a20302c20226e223a20307d7d2c207b22636f6d6d69745f736571223a20322c20226f70223a2022696e73657274222c2022706b223a207b226964223a20317d2c2022726f77223a207b226964223a20312c20226e223a20317d7d2c207b22636f6d6d69745f736571223a20332c20226f70223a2022696e73657274222c2022706b223a207b226964223a20327d2c2022726f77223a207b226964223a20322c20226e223a20347d7d2c207b22636f6d6d69745f736571223a20342c20226f70223a2022696e73657274222c2022706b223a207b226964223a20337d2c2022726f77223a207b226964223a20332c20226e223a20397d7d2c207b22636f6d6d69745f736571223a20352c20226f70223a2022696e73657274222c2022706b223a207b226964223a20347d2c2022726f77223a207b226964223a20342c20226e223a2031367d7d2c207b22636f6d6d69745f736571223a20362c20226f70223a2022696e73657274222c2022706b223a207b226964223a20357d2c2022726f77223a207b226964223a20352c20226e223a2032357d7d2c207b22636f6d6d69745f736571223a20372c20226f70223a2022696e73657274222c2022706b223a207b226964223a20367d2c2022726f77223a207b226964223a20362c20226e223a2033367d7d2c207b22636f6d6d69745f736571223a20382c20226f70223a2022696e73657274222c2022706b223a207b226964223a20377d2c2022726f77223a207b226964223a20372c20226e223a2034397d7d2c207b22636f6d6d69745f736571223a20392c20226f70223a2022696e73657274222c2022706b223a207b226964223a20387d2c2022726f77223a207b226964223a20382c20226e223a2036347d7d2c207b22636f6d6d69745f736571223a2031302c20226f70223a2022696e73657274222c2022706b223a207b226964223a20397d2c2022726f77223a207b226964223a20392c20226e223a2038317d7d5d7d'),
	(8, 7, 7, 1, false, NULL, 10, 1390, '2027-01-01 09:48:02.332091+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132643061362d333136322d373666632d383234322d336534353439326662396264222c20226a6f75726e616c5f65706f6368223a202230316132643061362d326637632d376637662d396236622d633062366637616339386436222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2031312c20226c6173745f636f6d6d69745f736571223a2032302c2022726f7773223a205b7b22636f6d6d69745f736571223a2031312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031307d2c2022726f77223a207b226964223a2031302c20226e223a203130307d7d2c207b22636f6d6d69745f736571223a2031322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031317d2c2022726f77223a207b226964223a2031312c20226e223a203132317d7d2c207b22636f6d6d69745f736571223a2031332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031327d2c2022726f77223a207b226964223a2031322c20226e223a203134347d7d2c207b22636f6d6d69745f736571223a2031342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031337d2c2022726f77223a207b226964223a2031332c20226e223a203136397d7d2c207b22636f6d6d69745f736571223a2031352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031347d2c2022726f77223a207b226964223a2031342c20226e223a203139367d7d2c207b22636f6d6d69745f736571223a2031362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031357d2c2022726f77223a207b226964223a2031352c20226e223a203232357d7d2c207b22636f6d6d69745f736571223a2031372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031367d2c2022726f77223a207b226964223a2031362c20226e223a203235367d7d2c207b22636f6d6d69745f736571223a2031382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031377d2c2022726f77223a207b226964223a2031372c20226e223a203238397d7d2c207b22636f6d6d69745f736571223a2031392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031387d2c2022726f77223a207b226964223a2031382c20226e223a203332347d7d2c207b22636f6d6d69745f736571223a2032302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2031397d2c2022726f77223a207b226964223a2031392c20226e223a203336317d7d5d7d'),
	(9, 7, 7, 1, false, NULL, 10, 1390, '2027-01-01 09:48:02.516125+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132643061362d333231652d373064382d616461662d316439613465376538323336222c20226a6f75726e616c5f65706f6368223a202230316132643061362d326637632d376637662d396236622d633062366637616339386436222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2032312c20226c6173745f636f6d6d69745f736571223a2033302c2022726f7773223a205b7b22636f6d6d69745f736571223a2032312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032307d2c2022726f77223a207b226964223a2032302c20226e223a203430307d7d2c207b22636f6d6d69745f736571223a2032322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032317d2c2022726f77223a207b226964223a2032312c20226e223a203434317d7d2c207b22636f6d6d69745f736571223a2032332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032327d2c2022726f77223a207b226964223a2032322c20226e223a203438347d7d2c207b22636f6d6d69745f736571223a2032342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032337d2c2022726f77223a207b226964223a2032332c20226e223a203532397d7d2c207b22636f6d6d69745f736571223a2032352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032347d2c2022726f77223a207b226964223a2032342c20226e223a203537367d7d2c207b22636f6d6d69745f736571223a2032362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032357d2c2022726f77223a207b226964223a2032352c20226e223a203632357d7d2c207b22636f6d6d69745f736571223a2032372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032367d2c2022726f77223a207b226964223a2032362c20226e223a203637367d7d2c207b22636f6d6d69745f736571223a2032382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032377d2c2022726f77223a207b226964223a2032372c20226e223a203732397d7d2c207b22636f6d6d69745f736571223a2032392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032387d2c2022726f77223a207b226964223a2032382c20226e223a203738347d7d2c207b22636f6d6d69745f736571223a2033302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2032397d2c2022726f77223a207b226964223a2032392c20226e223a203834317d7d5d7d'),
	(10, 7, 7, 1, false, NULL, 10, 1398, '2027-01-01 09:48:02.755207+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132643061362d333265662d373032382d386362322d666564366536396263633865222c20226a6f75726e616c5f65706f6368223a202230316132643061362d326637632d376637662d396236622d633062366637616339386436222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2033312c20226c6173745f636f6d6d69745f736571223a2034302c2022726f7773223a205b7b22636f6d6d69745f736571223a2033312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033307d2c2022726f77223a207b226964223a2033302c20226e223a203930307d7d2c207b22636f6d6d69745f736571223a2033322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033317d2c2022726f77223a207b226964223a2033312c20226e223a203936317d7d2c207b22636f6d6d69745f736571223a2033332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033327d2c2022726f77223a207b226964223a2033322c20226e223a20313032347d7d2c207b22636f6d6d69745f736571223a2033342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033337d2c2022726f77223a207b226964223a2033332c20226e223a20313038397d7d2c207b22636f6d6d69745f736571223a2033352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033347d2c2022726f77223a207b226964223a2033342c20226e223a20313135367d7d2c207b22636f6d6d69745f736571223a2033362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033357d2c2022726f77223a207b226964223a2033352c20226e223a20313232357d7d2c207b22636f6d6d69745f736571223a2033372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033367d2c2022726f77223a207b226964223a2033362c20226e223a20313239367d7d2c207b22636f6d6d69745f736571223a2033382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033377d2c2022726f77223a207b226964223a2033372c20226e223a20313336397d7d2c207b22636f6d6d69745f736571223a2033392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033387d2c2022726f77223a207b226964223a2033382c20226e223a20313434347d7d2c207b22636f6d6d69745f736571223a2034302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2033397d2c2022726f77223a207b226964223a2033392c20226e223a20313532317d7d5d7d'),
	(11, 7, 7, 1, false, NULL, 10, 1400, '2027-01-01 09:48:02.986059+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132643061362d333364372d373731642d626336372d383532346565616564313865222c20226a6f75726e616c5f65706f6368223a202230316132643061362d326637632d376637662d396236622d633062366637616339386436222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2034312c20226c6173745f636f6d6d69745f736571223a2035302c2022726f7773223a205b7b22636f6d6d69745f736571223a2034312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034307d2c2022726f77223a207b226964223a2034302c20226e223a20313630307d7d2c207b22636f6d6d69745f736571223a2034322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034317d2c2022726f77223a207b226964223a2034312c20226e223a20313638317d7d2c207b22636f6d6d69745f736571223a2034332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034327d2c2022726f77223a207b226964223a2034322c20226e223a20313736347d7d2c207b22636f6d6d69745f736571223a2034342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034337d2c2022726f77223a207b226964223a2034332c20226e223a20313834397d7d2c207b22636f6d6d69745f736571223a2034352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034347d2c2022726f77223a207b226964223a2034342c20226e223a20313933367d7d2c207b22636f6d6d69745f736571223a2034362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034357d2c2022726f77223a207b226964223a2034352c20226e223a20323032357d7d2c207b22636f6d6d69745f736571223a2034372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034367d2c2022726f77223a207b226964223a2034362c20226e223a20323131367d7d2c207b22636f6d6d69745f736571223a2034382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034377d2c2022726f77223a207b226964223a2034372c20226e223a20323230397d7d2c207b22636f6d6d69745f736571223a2034392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034387d2c2022726f77223a207b226964223a2034382c20226e223a20323330347d7d2c207b22636f6d6d69745f736571223a2035302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2034397d2c2022726f77223a207b226964223a2034392c20226e223a20323430317d7d5d7d'),
	(12, 7, 7, 1, false, NULL, 10, 1400, '2027-01-01 09:48:03.208678+00', '\x7b22666f726d61745f76657273696f6e223a20312c2022636170747572655f7374726174656779223a202273716c6974655f726f775f62617463685f7631222c202262617463685f6964223a202230316132643061362d333463632d373764622d383231632d393961323361323964313131222c20226a6f75726e616c5f65706f6368223a202230316132643061362d326637632d376637662d396236622d633062366637616339386436222c2022736f757263655f7461626c65223a202262756c6b222c2022736368656d615f68617368223a202232363338323130353535316138326263356630616362313730356462656633656166386163346335396638343731333365663432663534353861646363313133222c2022736368656d615f636f6c756d6e73223a207b227461626c655f6e616d65223a202262756c6b222c2022636f6c756d6e73223a205b7b226e616d65223a20226964222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20312c20226e6f745f6e756c6c223a20747275657d2c207b226e616d65223a20226e222c20226465636c5f747970655f616666696e697479223a2022494e5445474552222c2022706b5f6f7264696e616c223a20302c20226e6f745f6e756c6c223a2066616c73657d5d7d2c202266697273745f636f6d6d69745f736571223a2035312c20226c6173745f636f6d6d69745f736571223a2036302c2022726f7773223a205b7b22636f6d6d69745f736571223a2035312c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035307d2c2022726f77223a207b226964223a2035302c20226e223a20323530307d7d2c207b22636f6d6d69745f736571223a2035322c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035317d2c2022726f77223a207b226964223a2035312c20226e223a20323630317d7d2c207b22636f6d6d69745f736571223a2035332c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035327d2c2022726f77223a207b226964223a2035322c20226e223a20323730347d7d2c207b22636f6d6d69745f736571223a2035342c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035337d2c2022726f77223a207b226964223a2035332c20226e223a20323830397d7d2c207b22636f6d6d69745f736571223a2035352c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035347d2c2022726f77223a207b226964223a2035342c20226e223a20323931367d7d2c207b22636f6d6d69745f736571223a2035362c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035357d2c2022726f77223a207b226964223a2035352c20226e223a20333032357d7d2c207b22636f6d6d69745f736571223a2035372c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035367d2c2022726f77223a207b226964223a2035362c20226e223a20333133367d7d2c207b22636f6d6d69745f736571223a2035382c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035377d2c2022726f77223a207b226964223a2035372c20226e223a20333234397d7d2c207b22636f6d6d69745f736571223a2035392c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035387d2c2022726f77223a207b226964223a2035382c20226e223a20333336347d7d2c207b22636f6d6d69745f736571223a2036302c20226f70223a2022696e73657274222c2022706b223a207b226964223a2035397d2c2022726f77223a207b226964223a2035392c20226e223a20333438317d7d5d7d'),
	(15, 10, 10, 1, false, NULL, 10, 1392, '2027-01-01 09:48:03.572164+00', '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d333564332d373434652d613736372d383630343635653635343838222c22736f757263655f7461626c65223a226f7264657273222c22736368656d615f68617368223a2230646234376261633762323266613536333835623132326636333235316336343164623261353462396361333864313632336265636439363731343736393961222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a226f7264657273222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d2c22736e617073686f745f636f6d706c657465223a747275652c22666f726d61745f76657273696f6e223a312c22636170747572655f7374726174656779223a2273716c6974655f726f775f62617463685f7631222c2262617463685f6964223a2263353631336366632d653531612d373030302d383030302d303030303030303030303030222c22707265765f636f6d6d69745f736571223a302c2266697273745f636f6d6d69745f736571223a312c226c6173745f636f6d6d69745f736571223a31302c22626f6f6b6d61726b223a22313a2d333131313535373133363638333534333538222c22726f7773223a5b7b22636f6d6d69745f736571223a312c226f70223a22696e73657274222c22706b223a7b226964223a317d2c22726f77223a7b226964223a312c226c6162656c223a222331227d7d2c7b22636f6d6d69745f736571223a322c226f70223a22696e73657274222c22706b223a7b226964223a327d2c22726f77223a7b226964223a322c226c6162656c223a222332227d7d2c7b22636f6d6d69745f736571223a332c226f70223a22696e73657274222c22706b223a7b226964223a337d2c22726f77223a7b226964223a332c226c6162656c223a222333227d7d2c7b22636f6d6d69745f736571223a342c226f70223a22696e73657274222c22706b223a7b226964223a347d2c22726f77223a7b226964223a342c226c6162656c223a222334227d7d2c7b22636f6d6d69745f736571223a352c226f70223a22696e73657274222c22706b223a7b226964223a357d2c22726f77223a7b226964223a352c226c6162656c223a222335227d7d2c7b22636f6d6d69745f736571223a362c226f70223a22696e73657274222c22706b223a7b226964223a367d2c22726f77223a7b226964223a362c226c6162656c223a222336227d7d2c7b22636f6d6d69745f736571223a372c226f70223a22696e73657274222c22706b223a7b226964223a377d2c22726f77223a7b226964223a372c226c6162656c223a222337227d7d2c7b22636f6d6d69745f736571223a382c226f70223a22696e73657274222c22706b223a7b226964223a387d2c22726f77223a7b226964223a382c226c6162656c223a222338227d7d2c7b22636f6d6d69745f736571223a392c226f70223a22696e73657274222c22706b223a7b226964223a397d2c22726f77223a7b226964223a392c226c6162656c223a222339227d7d2c7b22636f6d6d69745f736571223a31302c226f70223a22696e73657274222c22706b223a7b226964223a31307d2c22726f77223a7b226964223a31302c226c6162656c223a22233130227d7d5d7d'),
	(19, 11, 11, 1, false, NULL, 3, 864, '2027-01-01 09:48:05.615882+00', '\x7b226a6f75726e616c5f65706f6368223a2230316132643061362d333564632d373933322d613265372d396231326532346365396664222c22736f757263655f7461626c65223a227061727473222c22736368656d615f68617368223a2264636662633133616337393362303462366564343930353339336331633563373738643938323631663331643439626430666166353335636161643432663731222c22736368656d615f636f6c756d6e73223a7b227461626c655f6e616d65223a227061727473222c22636f6c756d6e73223a5b7b226e616d65223a226964222c226465636c5f747970655f616666696e697479223a22494e5445474552222c22706b5f6f7264696e616c223a312c226e6f745f6e756c6c223a66616c73657d2c7b226e616d65223a226c6162656c222c226465636c5f747970655f616666696e697479223a2254455854222c22706b5f6f7264696e616c223a302c226e6f745f6e756c6c223a66616c73657d5d7d2c226465636c617265645f7479706573223a7b226964223a22494e5445474552222c226c6162656c223a2254455854227d2c22666f726d61745f76657273696f6e223a312c22636170747572655f7374726174656779223a2273716c6974655f726f775f62617463685f7631222c2262617463685f6964223a2234303239316133622d356437342d373030302d383030302d303030303030303030303061222c22707265765f636f6d6d69745f736571223a31302c2266697273745f636f6d6d69745f736571223a31312c226c6173745f636f6d6d69745f736571223a31332c22626f6f6b6d61726b223a22343a32373837373330323534313938393530303334222c22726f7773223a5b7b22636f6d6d69745f736571223a31312c226f70223a22696e73657274222c22706b223a7b226964223a31317d2c22726f77223a7b226964223a31312c226c6162656c223a22233131227d7d2c7b22636f6d6d69745f736571223a31322c226f70223a22696e73657274222c22706b223a7b226964223a31327d2c22726f77223a7b226964223a31322c226c6162656c223a22233132227d7d2c7b22636f6d6d69745f736571223a31332c226f70223a22696e73657274222c22706b223a7b226964223a31337d2c22726f77223a7b226964223a31332c226c6162656c223a22233133227d7d5d7d');


INSERT INTO tidegate.tombstones VALUES
	(5, '{"id":2}', 1, 8, '2027-01-01 09:48:01.549606+00');


SELECT pg_catalog.setval('test_676382c3ec.customers__history__history_id_seq', 3, true);


SELECT pg_catalog.setval('test_676382c3ec.sales__history__history_id_seq', 6, true);


SELECT pg_catalog.setval('tidegate.api_tokens_id_seq', 3, true);


SELECT pg_catalog.setval('tidegate.audit_log_id_seq', 33, true);


SELECT pg_catalog.setval('tidegate.dead_letters_id_seq', 2, true);


SELECT pg_catalog.setval('tidegate.device_replies_id_seq', 1, false);


SELECT pg_catalog.setval('tidegate.devices_id_seq', 5, true);


SELECT pg_catalog.setval('tidegate.edge_pending_controls_id_seq', 5, true);


SELECT pg_catalog.setval('tidegate.edge_table_lineages_id_seq', 13, true);


SELECT pg_catalog.setval('tidegate.enrolment_tokens_id_seq', 2, true);


SELECT pg_catalog.setval('tidegate.outbox_id_seq', 63, true);


SELECT pg_catalog.setval('tidegate.row_outbox_id_seq', 7, true);


SELECT pg_catalog.setval('tidegate.schema_observations_id_seq', 1, false);


SELECT pg_catalog.setval('tidegate.schema_reviews_id_seq', 13, true);


SELECT pg_catalog.setval('tidegate.sources_id_seq', 3, true);


SELECT pg_catalog.setval('tidegate.staged_batches_id_seq', 19, true);


ALTER TABLE ONLY test_676382c3ec.customers
    ADD CONSTRAINT _tg_03688c2f0270e425 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_676382c3ec.sales
    ADD CONSTRAINT _tg_0656d1b36cb7b6d1 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_676382c3ec.notes
    ADD CONSTRAINT _tg_216cbd798b6bef79 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_676382c3ec.customers__history
    ADD CONSTRAINT customers__history_pkey PRIMARY KEY (_history_id);


ALTER TABLE ONLY test_676382c3ec.sales__history
    ADD CONSTRAINT sales__history_pkey PRIMARY KEY (_history_id);


ALTER TABLE ONLY test_676382c3ec.visits__2027
    ADD CONSTRAINT visits__2027_pkey PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_676382c3ec.visits__2028
    ADD CONSTRAINT visits__2028_pkey PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_676382c3ec.visits__default
    ADD CONSTRAINT visits__default_pkey PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_b07662b23f.counters
    ADD CONSTRAINT _tg_f6b7c575794b9542 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_b07662b23f.samples
    ADD CONSTRAINT _tg_fa85fabd80a6346f PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_ba25bed876.readings
    ADD CONSTRAINT _tg_0d49f8c6f0eaf188 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_ba25bed876.log
    ADD CONSTRAINT _tg_147356795dfc4b02 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_ba25bed876.sites
    ADD CONSTRAINT _tg_34762ac86368483b PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_ba25bed876.notes
    ADD CONSTRAINT _tg_a2cab0ea62e08da4 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY test_ba25bed876.parts
    ADD CONSTRAINT _tg_c9093916fb46d524 PRIMARY KEY (_device, _key);


ALTER TABLE ONLY tidegate.api_tokens
    ADD CONSTRAINT api_tokens_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.api_tokens
    ADD CONSTRAINT api_tokens_secret_hash_key UNIQUE (secret_hash);


ALTER TABLE ONLY tidegate.audit_log
    ADD CONSTRAINT audit_log_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.chores
    ADD CONSTRAINT chores_pkey PRIMARY KEY (name);


ALTER TABLE ONLY tidegate.compact_headings
    ADD CONSTRAINT compact_headings_pkey PRIMARY KEY (device_id, source_table);


ALTER TABLE ONLY tidegate.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.dead_letters
    ADD CONSTRAINT dead_letters_source_id_digest_key UNIQUE (source_id, digest);


ALTER TABLE ONLY tidegate.device_presence
    ADD CONSTRAINT device_presence_pkey PRIMARY KEY (device_id);


ALTER TABLE ONLY tidegate.device_replies
    ADD CONSTRAINT device_replies_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.device_statuses
    ADD CONSTRAINT device_statuses_pkey PRIMARY KEY (device_id);


ALTER TABLE ONLY tidegate.device_traffic
    ADD CONSTRAINT device_traffic_pkey PRIMARY KEY (device_id, month);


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


ALTER TABLE ONLY tidegate.enrolment_tokens
    ADD CONSTRAINT enrolment_tokens_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.enrolment_tokens
    ADD CONSTRAINT enrolment_tokens_secret_hash_key UNIQUE (secret_hash);


ALTER TABLE ONLY tidegate.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");


ALTER TABLE ONLY tidegate.heartbeats
    ADD CONSTRAINT heartbeats_pkey PRIMARY KEY (role, instance);


ALTER TABLE ONLY tidegate.ingress_checkpoints
    ADD CONSTRAINT ingress_checkpoints_pkey PRIMARY KEY (partition);


ALTER TABLE ONLY tidegate.ingress_positions
    ADD CONSTRAINT ingress_positions_pkey PRIMARY KEY (source_id, partition);


ALTER TABLE ONLY tidegate.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


ALTER TABLE ONLY tidegate.mirror_columns
    ADD CONSTRAINT mirror_columns_pkey PRIMARY KEY (source_id, mirror_table, name);


ALTER TABLE ONLY tidegate.mirror_tables
    ADD CONSTRAINT mirror_tables_pkey PRIMARY KEY (source_id, name);


ALTER TABLE ONLY tidegate.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.outranked_epochs
    ADD CONSTRAINT outranked_epochs_pkey PRIMARY KEY (lineage_id, journal_epoch);


ALTER TABLE ONLY tidegate.presence_checks
    ADD CONSTRAINT presence_checks_pkey PRIMARY KEY (source_id);


ALTER TABLE ONLY tidegate.review_samples
    ADD CONSTRAINT review_samples_pkey PRIMARY KEY (review_id);


ALTER TABLE ONLY tidegate.row_backfills
    ADD CONSTRAINT row_backfills_pkey PRIMARY KEY (lineage_id);


ALTER TABLE ONLY tidegate.row_outbox
    ADD CONSTRAINT row_outbox_pkey PRIMARY KEY (topic, id);


ALTER TABLE ONLY tidegate.row_schemas
    ADD CONSTRAINT row_schemas_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidegate.row_schemas
    ADD CONSTRAINT row_schemas_topic_version_key UNIQUE (topic, version);


ALTER TABLE ONLY tidegate.row_topics
    ADD CONSTRAINT row_topics_pkey PRIMARY KEY (topic);


ALTER TABLE ONLY tidegate.row_topics
    ADD CONSTRAINT row_topics_source_source_table_key UNIQUE (source, source_table);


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


CREATE INDEX customers__history__device__key_idx ON test_676382c3ec.customers__history USING btree (_device, _key);


CREATE INDEX sales__history__device__key_idx ON test_676382c3ec.sales__history USING btree (_device, _key);


CREATE INDEX _tg_fa85fabd80a6346f_time ON test_b07662b23f.samples USING btree (_device, _ts);


CREATE INDEX audit_log_source_id_idx ON tidegate.audit_log USING btree (source, id);


CREATE INDEX batch_ledger_accepted_at_idx ON tidegate.batch_ledger USING btree (accepted_at);


CREATE INDEX batch_ledger_lineage_id_epoch_rank_last_seq_idx ON tidegate.batch_ledger USING btree (lineage_id, epoch_rank, last_seq);


CREATE INDEX compact_headings_by_handle ON tidegate.compact_headings USING btree (device_id, handle);


CREATE INDEX dead_letters_last_seen_at_idx ON tidegate.dead_letters USING btree (last_seen_at);


CREATE INDEX dead_letters_source_id_device_last_seen_at_id_idx ON tidegate.dead_letters USING btree (source_id, device, last_seen_at, id);


CREATE INDEX dead_letters_source_id_id_idx ON tidegate.dead_letters USING btree (source_id, id);


CREATE INDEX device_replies_device_id_request_id_idx ON tidegate.device_replies USING btree (device_id, request_id);


CREATE INDEX edge_pending_controls_closed_at_idx ON tidegate.edge_pending_controls USING btree (closed_at) WHERE (closed_at IS NOT NULL);


CREATE INDEX edge_pending_controls_device_id_source_table_id_idx ON tidegate.edge_pending_controls USING btree (device_id, source_table, id);


CREATE UNIQUE INDEX edge_pending_controls_one_open ON tidegate.edge_pending_controls USING btree (device_id, source_table) WHERE (closed_at IS NULL);


CREATE INDEX edge_table_lineages_behind ON tidegate.edge_table_lineages USING btree (source_id) WHERE ((staged_batches > 0) OR (status = 'paused'::text));


CREATE INDEX edge_table_lineages_source_id_source_table_idx ON tidegate.edge_table_lineages USING btree (source_id, source_table) WHERE (source_id IS NOT NULL);


CREATE INDEX events_of_note ON tidegate.events USING btree ("position") WHERE (type <> 'integration.edge_export_segment.materialized.v1'::text);


CREATE INDEX events_source_device_position_idx ON tidegate.events USING btree (source, device, "position");


CREATE INDEX row_backfills_due_at_idx ON tidegate.row_backfills USING btree (due_at);


CREATE UNIQUE INDEX row_topics_translate_idx ON tidegate.row_topics USING btree (translate(topic, '.'::text, '_'::text));


CREATE INDEX schema_reviews_opened_by_idx ON tidegate.schema_reviews USING btree (opened_by) WHERE (status = 'queued'::text);


CREATE INDEX schema_reviews_source_id_source_table_idx ON tidegate.schema_reviews USING btree (source_id, source_table);


CREATE INDEX staged_batches_review_id_id_idx ON tidegate.staged_batches USING btree (review_id, id) WHERE (review_id IS NOT NULL);


CREATE INDEX tombstones_deleted_at_idx ON tidegate.tombstones USING btree (deleted_at);


ALTER TABLE ONLY tidegate.api_tokens
    ADD CONSTRAINT api_tokens_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.compact_headings
    ADD CONSTRAINT compact_headings_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.dead_letters
    ADD CONSTRAINT dead_letters_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.device_presence
    ADD CONSTRAINT device_presence_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.device_replies
    ADD CONSTRAINT device_replies_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.device_statuses
    ADD CONSTRAINT device_statuses_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.device_traffic
    ADD CONSTRAINT device_traffic_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.devices
    ADD CONSTRAINT devices_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.edge_pending_controls
    ADD CONSTRAINT edge_pending_controls_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.edge_table_lineages
    ADD CONSTRAINT edge_table_lineages_device_id_fkey FOREIGN KEY (device_id) REFERENCES tidegate.devices(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.enrolment_tokens
    ADD CONSTRAINT enrolment_tokens_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.ingress_positions
    ADD CONSTRAINT ingress_positions_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.mirror_columns
    ADD CONSTRAINT mirror_columns_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.mirror_tables
    ADD CONSTRAINT mirror_tables_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.outranked_epochs
    ADD CONSTRAINT outranked_epochs_lineage_id_fkey FOREIGN KEY (lineage_id) REFERENCES tidegate.edge_table_lineages(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.presence_checks
    ADD CONSTRAINT presence_checks_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidegate.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.review_samples
    ADD CONSTRAINT review_samples_review_id_fkey FOREIGN KEY (review_id) REFERENCES tidegate.schema_reviews(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.row_backfills
    ADD CONSTRAINT row_backfills_lineage_id_fkey FOREIGN KEY (lineage_id) REFERENCES tidegate.edge_table_lineages(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidegate.row_schemas
    ADD CONSTRAINT row_schemas_topic_fkey FOREIGN KEY (topic) REFERENCES tidegate.row_topics(topic) ON DELETE CASCADE;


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
