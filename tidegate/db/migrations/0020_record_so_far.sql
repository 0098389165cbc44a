-- Fills the record of revocations with what was revoked, deleted or erased before it existed.

-- Whether Kafka's copy was lost too, the last time that Postgres went back.
ALTER TABLE tidegate.revocation_check ADD record_lost boolean NOT NULL DEFAULT false;

-- All that decides whether a device is let in. `account` is a digest of its password's hash.
CREATE FUNCTION tidegate.device_facts(d tidegate.devices) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'device', d.name, 'revoked_at', d.revoked_at, 'deleted_at', d.deleted_at,
        'enrolment', d.enrolment, 'unit', encode(d.enrolment_key_hash, 'hex'),
        'account', coalesce(encode(sha256(convert_to(d.password_hash, 'UTF8')), 'hex'),
                            d.lost_account))
$$;

-- How far a source's records are ingested, in each partition.
CREATE FUNCTION tidegate.ingested_facts(source_name text) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('positions', coalesce(
        jsonb_object_agg(p.partition, jsonb_build_array(p.next_offset, p.appended_at)), '{}'))
    FROM tidegate.ingress_positions p JOIN tidegate.sources s ON s.id = p.source_id
    WHERE s.name = source_name
$$;

-- An erasure stands unless its source was purged, or an operator has mirrored the column again.
CREATE TEMPORARY TABLE erasures ON COMMIT DROP AS
SELECT a.*, a.detail ->> 'source_table' AS source_table, ARRAY(
    SELECT jsonb_array_elements_text(a.detail -> 'device_columns')
    EXCEPT
    SELECT jsonb_array_elements(r.mapping -> 'columns') ->> 'source' FROM tidegate.schema_reviews r
    WHERE r.source_id = s.id AND r.source_table = a.detail ->> 'source_table') AS names
FROM tidegate.audit_log a JOIN tidegate.sources s ON s.name = a.source
WHERE a.action = 'column.erase' AND NOT EXISTS (
    SELECT FROM tidegate.audit_log WHERE source = a.source AND action = 'source.purge' AND id > a.id);

INSERT INTO tidegate.erased_columns (source, source_table, name, erased_at, erased_by)
SELECT source, source_table, unnest(names), at, actor FROM erasures ORDER BY id
ON CONFLICT DO NOTHING;

-- Removals come in the audit log's order, and then the present state of what is left. An entry's id
-- follows from its change, so a restored dump that is migrated again gives the same ids.
WITH removals AS (
    SELECT 2 * a.id AS id, a.at, a.actor, a.action, a.source, a.subject,
           CASE WHEN starts_with(a.action, 'source.') THEN '{}'
                -- A name that is in use again has newer records, which must not be dropped.
                ELSE CASE WHEN d.id IS NULL OR a.action = 'lineage.delete' AND l.id IS NULL
                          THEN tidegate.ingested_facts(a.source) ELSE '{}' END
                     || jsonb_strip_nulls(jsonb_build_object('device', device, 'table', tbl))
           END AS facts
    FROM tidegate.audit_log a
    CROSS JOIN split_part(a.subject, '/', 1) AS device
    CROSS JOIN LATERAL (SELECT CASE WHEN a.action = 'lineage.delete'
                                    THEN substr(a.subject, length(device) + 2) END AS tbl) AS named
    LEFT JOIN tidegate.sources s ON s.name = a.source
    LEFT JOIN tidegate.devices d ON d.source_id = s.id AND d.name = device
    LEFT JOIN tidegate.edge_table_lineages l ON l.device_id = d.id AND l.source_table = tbl
    WHERE a.action IN ('source.delete', 'source.purge', 'device.purge', 'lineage.delete')
), last AS (
    SELECT 2 * coalesce(max(id), 0) + 1 AS id FROM tidegate.audit_log
), entries AS (
    SELECT *, id::text AS identity FROM removals
    UNION ALL
    SELECT 2 * id, at, actor, action, source, subject,
           jsonb_build_object('table', source_table, 'columns', names), id::text
    FROM erasures WHERE names <> '{}'
    UNION ALL
    SELECT last.id, coalesce(d.deleted_at, d.revoked_at, changed.at), coalesce(changed.actor, 'upgrade'),
           CASE WHEN d.deleted_at IS NOT NULL THEN 'device.delete'
                WHEN d.revoked_at IS NOT NULL THEN 'device.revoke' ELSE changed.action END,
           s.name, d.name, tidegate.device_facts(d), tidegate.device_facts(d) ->> 'account'
    FROM last, tidegate.devices d JOIN tidegate.sources s ON s.id = d.source_id
    LEFT JOIN (
        SELECT DISTINCT ON (source, subject) * FROM (
            SELECT id, at, actor, action, source, subject FROM tidegate.audit_log
            UNION ALL
            SELECT id, at, actor, 'device.rotate', source, jsonb_array_elements_text(detail -> 'reissued')
            FROM tidegate.audit_log WHERE action = 'device.import') AS actions
        WHERE action IN ('device.rotate', 'device.replace', 'device.revoke', 'device.delete',
                         'device.purge')
        ORDER BY source, subject, id DESC) AS changed
        ON changed.source = s.name AND changed.subject = d.name
    WHERE s.deleted_at IS NULL AND (coalesce(d.deleted_at, d.revoked_at) IS NOT NULL
                                    OR changed.action IN ('device.rotate', 'device.replace'))
    UNION ALL
    SELECT last.id, deleted_at, 'upgrade', 'source.delete', name, name, '{}', ''
    FROM last, tidegate.sources s WHERE deleted_at IS NOT NULL AND NOT EXISTS (
        SELECT FROM removals WHERE action = 'source.delete' AND source = s.name AND at >= s.created_at)
    UNION ALL
    SELECT last.id, t.revoked_at, 'upgrade', t.action, s.name, t.name,
           '{"tokens": [], "enrolment_tokens": []}' || jsonb_build_object(t.list, ARRAY[digest]), digest
    FROM last, (
        SELECT 'token.revoke' AS action, 'tokens' AS list, name, source_id, secret_hash, revoked_at
        FROM tidegate.api_tokens
        UNION ALL
        SELECT 'enrolment_token.revoke', 'enrolment_tokens', name, source_id, secret_hash, revoked_at
        FROM tidegate.enrolment_tokens) AS t
    CROSS JOIN encode(sha256(t.secret_hash), 'hex') AS digest
    LEFT JOIN tidegate.sources s ON s.id = t.source_id
    WHERE t.revoked_at IS NOT NULL
)
INSERT INTO tidegate.revocations (id, position, at, actor, action, source, subject, facts)
SELECT encode(substr(sha256(convert_to(
           concat_ws(' ', action, source, subject, extract(epoch FROM at), identity), 'UTF8')), 1, 16),
           'hex')::uuid,
       id, at, actor, action, source, subject, facts
FROM entries;

SELECT setval(pg_get_serial_sequence('tidegate.revocations', 'position'), 2 * coalesce(max(id), 0) + 1)
FROM tidegate.audit_log;
