-- Labels, enrolment, who is offline, and the views for analysts.

ALTER TABLE tidegate.api_tokens ADD expires_at timestamptz;

ALTER TABLE tidegate.devices
    ADD labels             jsonb NOT NULL DEFAULT '{}',
    -- NULL for a device whose password an operator was given, or whose account is not Tidegate's.
    ADD enrolment          text CHECK (enrolment IN ('imported', 'replaced', 'enrolled')),
    -- Of the key that the unit enrolled with. After a replacement it is the old unit's.
    ADD enrolment_key_hash bytea;

ALTER TABLE tidegate.device_statuses ADD agent_version text;

CREATE TABLE tidegate.enrolment_tokens (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source_id     integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    name          text NOT NULL,
    secret_hash   bytea NOT NULL UNIQUE,
    imported_only boolean NOT NULL,
    max_uses      integer NOT NULL,
    uses          integer NOT NULL DEFAULT 0,
    created_at    timestamptz NOT NULL DEFAULT now(),
    expires_at    timestamptz NOT NULL,
    revoked_at    timestamptz
);

-- What the last event said of a device. One that has never gone offline has no row.
CREATE TABLE tidegate.device_presence (
    device_id   bigint PRIMARY KEY REFERENCES tidegate.devices ON DELETE CASCADE,
    offline     boolean NOT NULL,
    changed_at  timestamptz NOT NULL,
    flapping    boolean NOT NULL,
    heard_since timestamptz
);

-- Since when each source's messages have been able to reach Postgres. NULL while they cannot.
CREATE TABLE tidegate.presence_checks (
    source_id       integer PRIMARY KEY REFERENCES tidegate.sources ON DELETE CASCADE,
    checked_at      timestamptz NOT NULL,
    listening_since timestamptz
) WITH (fillfactor = 30);

-- Each device's last contact, and whether that makes it offline. One lookup a device: under stale
-- statistics a join would compare every device with each.
CREATE VIEW tidegate.device_contacts AS
SELECT d.id AS device_id, d.source_id, heard.last_seen_at, heard.offline_after_seconds,
       heard.agent_version,
       coalesce(heard.last_seen_at < now() - heard.offline_after_seconds * interval '1 s', false)
           AS is_offline
FROM tidegate.devices d, LATERAL (
    SELECT greatest(t.reported_at, (SELECT max(last_batch_at) FROM tidegate.edge_table_lineages
                                    WHERE device_id = d.id)) AS last_seen_at,
           greatest(coalesce((s.policy ->> 'offline_after_seconds')::double precision, 180),
                    3 * t.status_interval) AS offline_after_seconds,
           t.agent_version
    FROM tidegate.sources s LEFT JOIN tidegate.device_statuses t ON t.device_id = d.id
    WHERE s.id = d.source_id LIMIT 1) AS heard;

-- The names of the source's two views, once they are made.
ALTER TABLE tidegate.sources ADD views text[] NOT NULL DEFAULT '{}';

-- Makes a source's schema and its views `_devices` and `_tables`, or makes them again. They run
-- with their owner's rights, and the barrier keeps a reader's functions from other sources' rows.
CREATE FUNCTION tidegate.create_views(source_name text) RETURNS void LANGUAGE plpgsql AS $function$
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
$function$;

DO $$
DECLARE
    source text;
BEGIN
    FOR source IN SELECT name FROM tidegate.sources WHERE deleted_at IS NULL ORDER BY id LOOP
        BEGIN
            PERFORM tidegate.create_views(source);
        EXCEPTION WHEN insufficient_privilege OR duplicate_object THEN
            RAISE WARNING 'the source % has no views for analysts: %', source, SQLERRM;
        END;
    END LOOP;
END
$$;
