-- What an incremental model needs in order to follow the rows that Tidegate removes.

-- Each line says: forget the rows that were mirrored through this time, and read them again. It has
-- no keys, since those may be erased values. It stays until a later line covers it.
CREATE TABLE tidegate.corrections (
    source_id        integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    mirror_table     text NOT NULL,
    id               bigint GENERATED ALWAYS AS IDENTITY,
    -- NULL for all devices.
    device           text,
    mirrored_through timestamptz NOT NULL,
    reason           text NOT NULL,
    corrected_at     timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (source_id, mirror_table, id)
);

-- The worker makes each `__all` view again, so that it shows when an ended row was corrected.
UPDATE tidegate.mirror_tables SET record_digest = NULL;

-- The view `_corrections` joins the others. Whoever may read `_devices` may read it.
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
                OFFSET 0) AS devices $$),
        -- Row security may hide a device, or the device has gone. Its reader is told of all.
        ('_corrections', $$
            SELECT mirror_table, CASE WHEN %2$s THEN device END COLLATE "C" AS _device,
                   mirrored_through, reason, corrected_at
            FROM tidegate.corrections WHERE source_id = %1$s $$)) AS views (name, query)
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
                SELECT DISTINCT s.views[4],
                       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                FROM tidegate.sources s, pg_class c, aclexplode(c.relacl)
                WHERE s.name = source AND c.oid = tidegate.relation(s.name, s.views[1])
                  AND privilege_type = 'SELECT' AND grantee <> c.relowner
            LOOP
                EXECUTE format('GRANT SELECT ON %I.%I TO %s', source, made, reader);
            END LOOP;
        EXCEPTION WHEN insufficient_privilege OR duplicate_object OR invalid_table_definition THEN
            RAISE WARNING 'the source % has no view of its corrections: %', source, SQLERRM;
        END;
    END LOOP;
END
$$;
