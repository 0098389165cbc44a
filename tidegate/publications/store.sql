-- name: select
-- The start of the three queries below.
SELECT to_jsonb(p) || jsonb_build_object('source', s.name)
FROM tidegate.publications p JOIN tidegate.sources s ON s.id = p.source_id AND s.deleted_at IS NULL

-- name: of_source
WHERE %(source_id)s::integer IS NULL OR p.source_id = %(source_id)s ORDER BY p.name;

-- name: by_name
WHERE p.source_id = %s AND p.name = %s;

-- name: lock
WHERE p.source_id = %s AND p.name = %s FOR NO KEY UPDATE OF p;

-- name: names
SELECT name FROM tidegate.publications WHERE source_id = %s;

-- name: create
INSERT INTO tidegate.publications (source_id, name, definition, schemas)
VALUES (%s, %s, %s::jsonb, '{}') ON CONFLICT DO NOTHING;

-- name: ensure
-- The condition keeps it from waiting for a transaction that has changed the row.
INSERT INTO tidegate.publications (source_id, name, definition, schemas)
SELECT %(source_id)s, %(name)s, %(definition)s::jsonb, '{}'
WHERE NOT EXISTS (SELECT FROM tidegate.publications WHERE source_id = %(source_id)s AND name = %(name)s)
ON CONFLICT DO NOTHING;

-- name: save
UPDATE tidegate.publications p
SET (definition, schemas, relations, origins, version, shapes, row_counts, waiting, error, checked_at,
     due_at) = (n.definition, n.schemas, n.relations, n.origins, n.version, n.shapes, n.row_counts,
                n.waiting, n.error, n.checked_at, n.due_at)
FROM jsonb_populate_record(NULL::tidegate.publications, %s::jsonb) AS n WHERE p.id = n.id;

-- name: delete
DELETE FROM tidegate.publications WHERE id = %s;

-- name: releases
SELECT to_jsonb(r) FROM tidegate.releases r WHERE publication_id = %s ORDER BY number DESC;

-- name: save_release
INSERT INTO tidegate.releases
SELECT * FROM jsonb_populate_record(
    NULL::tidegate.releases, %s::jsonb || jsonb_build_object('publication_id', %s::integer))
ON CONFLICT (publication_id, number) DO UPDATE
SET (id, version, shapes, row_counts, canaries, state) = (excluded.id, excluded.version,
    excluded.shapes, excluded.row_counts, excluded.canaries, excluded.state);

-- name: forget_releases
DELETE FROM tidegate.releases
WHERE publication_id = %(id)s AND number <> ALL (%(kept)s::bigint[]) AND id NOT IN (
    SELECT left(edition, 12)
    FROM tidegate.devices d JOIN tidegate.receivers r ON r.device_id = d.id,
         jsonb_to_record(r.holdings -> %(name)s::text) AS held (copy text, fetching text, applied text),
         unnest(ARRAY[copy, fetching, applied]) AS edition
    WHERE d.source_id = %(source_id)s AND d.deleted_at IS NULL AND d.revoked_at IS NULL
      AND edition IS NOT NULL);

-- name: forget_rows
DELETE FROM tidegate.published_rows
WHERE publication_id = %(id)s AND until IS NOT NULL AND NOT int8range(since, until) @> ANY (
    ARRAY(SELECT version FROM tidegate.releases WHERE publication_id = %(id)s));

-- name: differences
-- Whether a version has rows of these tables that the latest lacks, whether it lacks some that the
-- latest has, and whether any other table differs.
SELECT coalesce(bool_or(is_named AND has_ended), false), coalesce(bool_or(is_named AND NOT has_ended), false),
       coalesce(bool_or(NOT is_named), false)
FROM (SELECT target = ANY (%(targets)s::text[]), until IS NOT NULL FROM tidegate.published_rows
      WHERE publication_id = %(id)s AND (since > %(version)s AND until IS NULL
                                         OR since <= %(version)s AND until > %(version)s)
     ) AS differing (is_named, has_ended);

-- name: delete_ended_rows
DELETE FROM tidegate.published_rows
WHERE publication_id = %(id)s AND target = ANY (%(targets)s::text[]) AND until IS NOT NULL;

-- name: backdate_rows
UPDATE tidegate.published_rows SET since = %(version)s
WHERE publication_id = %(id)s AND target = ANY (%(targets)s::text[]) AND since > %(version)s;

-- name: delete_rows
DELETE FROM tidegate.published_rows WHERE publication_id = %s;

-- name: delete_releases
DELETE FROM tidegate.releases WHERE publication_id = %s;

-- name: count_releases
SELECT count(*) FROM tidegate.releases WHERE publication_id = %s AND id = ANY (%s::text[]);

-- name: removed_rows
SELECT target, count(*) FROM (
    SELECT target, scope, key FROM tidegate.published_rows
    WHERE publication_id = %(id)s AND target = ANY (%(targets)s::text[])
      AND until > %(version)s AND since <= %(version)s
    EXCEPT
    SELECT target, scope, key FROM tidegate.published_rows
    WHERE publication_id = %(id)s AND since > %(version)s AND until IS NULL) AS removed
GROUP BY target;

-- name: rows_begun
-- This and the next list the rows that only one of two versions has, in the order of an index.
SELECT since, id, CASE WHEN %(keys)s THEN key ELSE body END FROM tidegate.published_rows
WHERE publication_id = %(id)s AND target = %(target)s AND scope = %(scope)s
  AND (since, id) > (%(version)s::bigint, %(row)s::bigint) AND since <= %(later)s
  AND (until IS NULL OR until > %(later)s)
ORDER BY since, id LIMIT %(limit)s

-- name: rows_ended
SELECT until, id, CASE WHEN %(keys)s THEN key ELSE body END FROM tidegate.published_rows
WHERE publication_id = %(id)s AND target = %(target)s AND scope = %(scope)s AND until IS NOT NULL
  AND (until, id) > (%(version)s::bigint, %(row)s::bigint) AND until <= %(later)s
  AND since <= %(earlier)s
ORDER BY until, id LIMIT %(limit)s

-- name: page_of_rows
-- Joins as many of those as fit in a number of bytes. Their order within a page does not matter.
SELECT count(*) AS found, count(*) FILTER (WHERE fits) AS taken,
       max(ARRAY[version, id]) FILTER (WHERE fits) AS last,
       string_agg(text, ',') FILTER (WHERE fits) AS text
FROM (SELECT *, sum(octet_length(text) + 1) OVER so_far <= %(room)s
                OR %(needs_one)s AND row_number() OVER so_far = 1 AS fits
      FROM ({rows}) AS listed (version, id, text)
      WINDOW so_far AS (ORDER BY version, id ROWS UNBOUNDED PRECEDING)) AS measured;

-- name: deliveries
SELECT device_id, device, publication, wanted_release, applied_release, state, error, can_receive,
       drifts, settings
FROM tidegate.deliveries
WHERE publication_id = %(id)s AND labels @> %(labels)s::jsonb
  AND (%(device)s::text IS NULL OR device = %(device)s)
  AND (%(state)s::text IS NULL OR state = %(state)s)
  AND (tidegate.natural_order(device), device_id) > (
      coalesce((SELECT tidegate.natural_order(name) FROM tidegate.devices
                WHERE id = %(after)s AND source_id = %(source_id)s), ''), %(after)s)
ORDER BY tidegate.natural_order(device), device_id LIMIT %(limit)s;

-- name: of_devices
SELECT found.* FROM unnest(%s::bigint[]) AS wanted, LATERAL (
    SELECT device_id, device, publication, wanted_release, applied_release, state, error,
           can_receive, drifts, settings, publication_id, edition, scopes, is_built_in,
           lacks_rows AND may_fetch AS is_due
    FROM tidegate.deliveries WHERE device_id = wanted ORDER BY publication) AS found;

-- name: count_states
SELECT state, count(*) FROM tidegate.deliveries WHERE publication_id = %s GROUP BY state;

-- name: count_failures
SELECT count(*) FILTER (WHERE refuses_release), count(*) FROM tidegate.deliveries
WHERE publication_id = %s AND wanted_release = %s AND can_receive;

-- name: add_receivers
-- An agent that has never had anything to receive has made no report.
INSERT INTO tidegate.receivers (device_id, report_id, tables, holdings, max_bytes)
SELECT device_id, '', '{}', '{}', 0 FROM tidegate.deliveries
WHERE publication_id = %s AND lacks_rows AND may_fetch
  AND NOT EXISTS (SELECT FROM tidegate.receivers r WHERE r.device_id = deliveries.device_id)
ORDER BY device_id ON CONFLICT DO NOTHING;

-- name: take_unoffered
-- A locked row's report is being stored, and another turn follows that.
WITH taken AS (
    UPDATE tidegate.receivers SET is_offered = true WHERE device_id = ANY (ARRAY(
        SELECT r.device_id FROM tidegate.receivers r, LATERAL (
            SELECT FROM tidegate.deliveries
            WHERE publication_id = %(id)s AND device_id = r.device_id AND lacks_rows AND may_fetch
            LIMIT 1) AS behind
        WHERE NOT is_offered AND r.device_id = ANY (ARRAY(
            SELECT id FROM tidegate.devices WHERE source_id = %(source_id)s))
        FOR NO KEY UPDATE OF r SKIP LOCKED))
    RETURNING device_id, report_id, holdings -> %(name)s::text AS holding)
SELECT * FROM taken;

-- name: settings
SELECT d.id, d.name AS device, d.labels, s.settings, s.reported_at, found.*
FROM tidegate.devices d
LEFT JOIN tidegate.device_statuses s ON s.device_id = d.id
LEFT JOIN LATERAL (
    SELECT state, wanted_release, applied_release, error FROM tidegate.deliveries
    WHERE device_id = d.id AND publication = '_settings' LIMIT 1) AS found ON true
WHERE d.source_id = %(source_id)s AND d.deleted_at IS NULL AND d.labels @> %(labels)s::jsonb
  AND (%(device)s::text IS NULL OR d.name = %(device)s) AND d.id > %(after)s
ORDER BY d.id LIMIT %(limit)s;

-- name: holders
SELECT d.name FROM tidegate.devices d JOIN tidegate.receivers r ON r.device_id = d.id
WHERE d.source_id = %s AND r.holdings ? %s;

-- name: receivers
SELECT device_id, report_id, ARRAY(SELECT jsonb_object_keys(holdings)) AS held
FROM tidegate.receivers WHERE device_id = ANY (%s::bigint[]);

-- name: save_reports
INSERT INTO tidegate.receivers
SELECT device_id, report_id, tables, holdings, max_bytes, error, false
FROM jsonb_populate_recordset(NULL::tidegate.receivers, %s::jsonb)
ON CONFLICT (device_id) DO UPDATE
SET (report_id, tables, holdings, max_bytes, error, is_offered) = (excluded.report_id,
    excluded.tables, excluded.holdings, excluded.max_bytes, excluded.error, false);

-- name: mark_offered
UPDATE tidegate.receivers SET is_offered = true WHERE device_id = ANY (%s::bigint[]);

-- name: forget_receivers
DELETE FROM tidegate.receivers WHERE device_id = ANY (%s::bigint[]);
