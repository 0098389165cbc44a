-- Whole transactions, and through when each table is complete.

ALTER TABLE tidegate.staged_batches
    ADD last_seq bigint NOT NULL DEFAULT 0,
    -- The changes that have to reach the mirror with it: lists of a table, its epoch, a
    -- `commit_seq`, and whether only `together` waits for them.
    ADD needs    jsonb;
CREATE INDEX ON tidegate.staged_batches (lineage_id) WHERE needs IS NOT NULL;

ALTER TABLE tidegate.edge_table_lineages
    ADD mirrored_seq     bigint NOT NULL DEFAULT 0,
    ADD split            jsonb,
    ADD in_first_sync    boolean NOT NULL DEFAULT false,
    ADD awaited_tables   text[] NOT NULL DEFAULT '{}',
    ADD complete_through timestamptz,
    ADD proof            jsonb;
UPDATE tidegate.edge_table_lineages SET mirrored_seq = server_watermark WHERE staged_batches = 0;
-- Of the earlier staged batches, only the last is known to reach the watermark.
UPDATE tidegate.staged_batches b SET last_seq = l.server_watermark FROM tidegate.edge_table_lineages l
WHERE l.staged_batches > 0 AND b.lineage_id = l.id
  AND b.id = (SELECT max(id) FROM tidegate.staged_batches WHERE lineage_id = l.id);

-- Those of its last status that listed every table.
ALTER TABLE tidegate.device_statuses ADD synced_tables text[];

-- When a device was last asked for a status.
CREATE TABLE tidegate.status_requests (
    device_id bigint PRIMARY KEY REFERENCES tidegate.devices ON DELETE CASCADE,
    asked_at  timestamptz NOT NULL
);

-- What the last event said of a source.
CREATE TABLE tidegate.announced_completeness (
    source_id        integer PRIMARY KEY REFERENCES tidegate.sources ON DELETE CASCADE,
    complete_through timestamptz,
    announced_at     timestamptz NOT NULL
);

-- Every transaction of Tidegate's that began before this time has ended.
CREATE TABLE tidegate.settled (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    through  timestamptz
) WITH (fillfactor = 10);
INSERT INTO tidegate.settled DEFAULT VALUES;

-- The tables that count for their device: those that it syncs, even if no batch has come yet, and
-- any other that still has rows staged, has an open gap, or cannot send proofs.
CREATE VIEW tidegate.counted_tables AS
SELECT l.device_id, l.source_table, l.complete_through FROM tidegate.edge_table_lineages l
WHERE NOT l.chained OR l.staged_batches > 0 OR l.gaps @> '[{"acknowledged_at": null}]'
   OR coalesce((SELECT l.source_table = ANY (synced_tables) FROM tidegate.device_statuses
                WHERE device_id = l.device_id), true)
UNION ALL
SELECT s.device_id, name, NULL FROM tidegate.device_statuses s, unnest(s.synced_tables) AS name
WHERE (SELECT id FROM tidegate.edge_table_lineages
       WHERE device_id = s.device_id AND source_table = name) IS NULL;

CREATE VIEW tidegate.device_completeness AS
SELECT d.id AS device_id, (
    SELECT CASE WHEN count(complete_through) = count(*) THEN min(complete_through) END
    FROM tidegate.counted_tables WHERE device_id = d.id) AS complete_through
FROM tidegate.devices d;

-- The two views gain columns, and `_source` joins them. Whoever may read `_devices` may read it.
CREATE OR REPLACE FUNCTION tidegate.create_views(source_name text) RETURNS void
LANGUAGE plpgsql AS $function$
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
                   c.agent_version, d.created_at, d.revoked_at,
                   (SELECT jsonb_path_query_first(conditions, '$[*] ? (@.source_table == null)')
                           ->> 'kind'
                    FROM tidegate.device_statuses WHERE device_id = d.id) AS device_fault,
                   (SELECT complete_through FROM tidegate.device_completeness
                    WHERE device_id = d.id), c.last_seen_at IS NULL AS never_seen
            FROM tidegate.devices d,
                 LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) c
            WHERE d.source_id = %1$s AND d.deleted_at IS NULL AND (%2$s
               OR d.name IN (SELECT device FROM tidegate.readable_devices WHERE source_id = %1$s)) $$),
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
                   l.generation, l.complete_through,
                   coalesce(l.split ->> 'by', CASE
                       WHEN said.report ->> 'capture_error'
                            <> 'the table was dropped or renamed on the device' THEN 'fault'
                       WHEN l.in_first_sync THEN 'first_sync' END) AS split_by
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
            WHERE d.source_id = %1$s AND d.deleted_at IS NULL AND (%2$s
               OR d.name IN (SELECT device FROM tidegate.readable_devices WHERE source_id = %1$s)
              AND (l.source_table NOT IN (SELECT source_table FROM tidegate.secured_mirrors
                                          WHERE source_id = %1$s)
                OR (l.source_table, d.name) IN (SELECT source_table, device
                                                FROM tidegate.readable_devices
                                                WHERE source_id = %1$s))) $$),
        ('_source', $$
            SELECT CASE WHEN count(complete_through) = count(last_seen_at)
                        THEN min(complete_through) END AS complete_through,
                   (SELECT through FROM tidegate.settled) AS settled_through,
                   count(*) AS devices, count(*) - count(last_seen_at) AS never_seen,
                   count(last_seen_at) - count(complete_through) AS unproven
            FROM (
                SELECT (SELECT last_seen_at FROM tidegate.device_contacts WHERE device_id = d.id),
                       (SELECT complete_through FROM tidegate.device_completeness
                        WHERE device_id = d.id)
                FROM tidegate.devices d
                WHERE d.source_id = %1$s AND d.deleted_at IS NULL AND (%2$s OR d.name IN (
                    SELECT device FROM tidegate.readable_devices WHERE source_id = %1$s))
                OFFSET 0) AS devices $$)) AS views (name, query)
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
                       source_name, chosen, format(wanted.query, source.id, format($$
            NOT EXISTS (SELECT FROM tidegate.secured_mirrors WHERE source_id = %s)
            OR (SELECT tidegate.is_read_by_policy(tidegate.relation(%L, %L))) $$,
            source.id, source_name, chosen)));
        made := made || chosen;
    END LOOP;
    UPDATE tidegate.sources SET views = made WHERE id = source.id;
END
$function$;

DO $$
DECLARE
    source text;
    made text;
    reader text;
BEGIN
    FOR source IN SELECT name FROM tidegate.sources WHERE deleted_at IS NULL ORDER BY id LOOP
        BEGIN
            PERFORM tidegate.create_views(source);
            FOR made, reader IN
                SELECT DISTINCT s.views[3],
                       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                FROM tidegate.sources s, pg_class c, aclexplode(c.relacl)
                WHERE s.name = source AND c.oid = tidegate.relation(s.name, s.views[1])
                  AND privilege_type = 'SELECT' AND grantee <> c.relowner
            LOOP
                EXECUTE format('GRANT SELECT ON %I.%I TO %s', source, made, reader);
            END LOOP;
        EXCEPTION WHEN insufficient_privilege OR duplicate_object OR invalid_table_definition THEN
            RAISE WARNING 'the source % has views that do not tell how complete it is: %', source, SQLERRM;
        END;
    END LOOP;
END
$$;
