-- name: select
-- The start of the queries from here to `page`.
SELECT row_to_json(r)::text
FROM (
    -- Each column is named, so that a missing one is Postgres's error and not a damaged review.
    SELECT v.id, source_id, sources.name AS source, source_table, fingerprint, schema, classification,
           status, action_version, mapping, v.created_at, decided_at, decided_by, reason, questions
    FROM tidegate.schema_reviews v JOIN tidegate.sources ON sources.id = source_id
    WHERE sources.deleted_at IS NULL
) AS r

-- name: by_id
WHERE id = %s;

-- name: by_fingerprint
WHERE source_id = %s AND fingerprint = %s;

-- name: by_hash
WHERE source_id = %s AND source_table = %s AND schema ->> 'schema_hash' = %s ORDER BY id LIMIT 100;

-- name: of_tables
WHERE source_id = %s AND source_table = ANY (%s::text[]) AND status = %s
ORDER BY decided_at DESC, id;

-- name: in_use
WHERE id IN (
    SELECT (SELECT s.id
            FROM jsonb_array_elements(known_schemas) WITH ORDINALITY AS sent (pair, position)
            JOIN tidegate.schema_reviews s ON s.id = (pair ->> 1)::bigint AND s.status = 'approved'
            ORDER BY position DESC LIMIT 1)
    FROM (SELECT DISTINCT known_schemas FROM tidegate.edge_table_lineages
          WHERE source_id = %(source_id)s AND source_table = %(table)s) AS lineages)
ORDER BY decided_at DESC, id;

-- name: with_ignored
WHERE id IN (
    SELECT max(id) FROM tidegate.schema_reviews
    WHERE source_id = %s AND mapping -> 'ignored' <> '[]'
    GROUP BY schema -> 'columns', mapping -> 'ignored', regexp_replace(source_table, '[0-9]', '', 'g'))
ORDER BY decided_at DESC, id;

-- name: with_questions
WHERE id = ANY (%s::bigint[]) AND questions <> '[]';

-- name: additive
WHERE status = 'queued' AND (
    classification IN ('compatible_mapped', 'compatible_additive') AND source_id IN (
        SELECT id FROM tidegate.sources
        WHERE policy @> '{"allow_additive_continue": true}' OR policy -> 'auto_approve_tables' <> '[]')
    OR source_id IN (SELECT id FROM tidegate.sources WHERE policy -> 'auto_approve_tables' <> '[]')
       AND (source_id, source_table) NOT IN (
           SELECT source_id, source_table FROM tidegate.schema_reviews WHERE status <> 'queued'))
ORDER BY id;

-- name: page
WHERE id > %(after)s
  AND (%(source)s::text IS NULL OR source = %(source)s)
  AND (%(source_table)s::text IS NULL OR source_table = %(source_table)s)
  AND (%(status)s::text IS NULL OR status = %(status)s
       OR %(status)s = 'queued' AND questions @> '[{"is_accepted": false}]')
ORDER BY id LIMIT %(limit)s;

-- name: approved_among
SELECT id FROM tidegate.schema_reviews WHERE id = ANY (%s::bigint[]) AND status = 'approved';

-- name: decided_tables
SELECT source_table,
       (array_agg(id ORDER BY decided_at DESC) FILTER (WHERE status = 'approved'))[1]
FROM tidegate.schema_reviews WHERE source_id = %s AND status <> 'queued'
GROUP BY source_table ORDER BY max(decided_at) DESC;

-- name: waiting
-- An approved schema's rows still wait while those of another are undecided.
WITH own AS MATERIALIZED (
    SELECT lineage_id, sum(row_count) AS rows FROM tidegate.staged_batches
    WHERE review_id = %(id)s GROUP BY 1
), held AS MATERIALIZED (
    SELECT l.device_id, l.staged_rows, l.awaited_reviews, own.rows
    FROM tidegate.edge_table_lineages l LEFT JOIN own ON own.lineage_id = l.id
    WHERE l.source_id = %(source_id)s AND l.source_table = %(table)s AND l.awaited_reviews <> '{}'
      AND (%(id)s = ANY (l.awaited_reviews) OR own.rows > 0)
)
SELECT coalesce((array_agg(d.name ORDER BY d.name))[:100], '{}') AS devices, count(*) AS device_count,
       coalesce(sum(staged_rows), 0)::bigint AS rows, coalesce(sum(rows), 0)::bigint AS own_rows,
       ARRAY(SELECT DISTINCT r.id FROM held, unnest(awaited_reviews) AS awaited
             JOIN tidegate.schema_reviews r ON r.id = awaited
             WHERE r.id <> %(id)s AND r.status <> 'approved' ORDER BY 1) AS other_reviews
FROM held JOIN tidegate.devices d ON d.id = held.device_id;

-- name: staged_under
SELECT review_id, r.status, sum(row_count)::bigint AS rows
FROM tidegate.staged_batches b JOIN tidegate.schema_reviews r ON r.id = review_id
WHERE lineage_id = %s GROUP BY 1, 2 ORDER BY min(b.id);

-- name: likely_old_name
-- A device says that it is renamed, or has lost a table with the same columns and sends this one.
SELECT old.source_table
FROM tidegate.schema_reviews new
JOIN tidegate.schema_reviews old ON old.source_id = new.source_id AND old.status = 'approved'
JOIN tidegate.devices d ON d.source_id = new.source_id
JOIN tidegate.device_statuses t ON t.device_id = d.id
CROSS JOIN jsonb_to_recordset(t.tables) AS r (source_table text, renamed_to text, capture_error text)
WHERE new.id = %(id)s AND r.source_table = old.source_table AND r.source_table <> new.source_table
  AND (r.renamed_to = new.source_table
       OR r.capture_error = %(dropped)s AND old.schema -> 'columns' = new.schema -> 'columns'
          AND t.tables @> jsonb_build_array(jsonb_build_object('source_table', new.source_table)))
ORDER BY r.renamed_to IS NULL, old.id DESC LIMIT 1;

-- name: count_opened
SELECT count(*) FROM tidegate.schema_reviews WHERE opened_by = %s AND status = 'queued';

-- name: create
INSERT INTO tidegate.schema_reviews
    (source_id, source_table, fingerprint, schema, classification, opened_by)
VALUES (%s, %s, %s, %s::jsonb, %s, %s) ON CONFLICT (source_id, fingerprint) DO NOTHING;

-- name: decide
UPDATE tidegate.schema_reviews
SET status = %s, mapping = %s::jsonb, decided_by = %s, reason = %s,
    decided_at = clock_timestamp(), action_version = action_version + 1
WHERE id = %s;

-- name: reclassify
UPDATE tidegate.schema_reviews SET classification = %s WHERE id = %s;

-- name: adapt
UPDATE tidegate.schema_reviews SET mapping = %s::jsonb, action_version = action_version + 1 WHERE id = %s;

-- name: remap
UPDATE tidegate.schema_reviews SET mapping = %s::jsonb WHERE id = %s;

-- name: set_questions
UPDATE tidegate.schema_reviews SET questions = %s::jsonb, action_version = action_version + %s
WHERE id = %s;

-- name: keep_samples
INSERT INTO tidegate.review_samples (review_id, rows) VALUES (%s, %b)
ON CONFLICT (review_id) DO UPDATE SET rows = excluded.rows;

-- name: samples
SELECT rows FROM tidegate.review_samples WHERE review_id = %s;

-- name: forget_samples
DELETE FROM tidegate.review_samples WHERE review_id = %s;

-- name: set_advice
UPDATE tidegate.schema_reviews SET schema = schema || %s::jsonb
WHERE id = (SELECT id FROM tidegate.schema_reviews WHERE id = %s FOR NO KEY UPDATE SKIP LOCKED);

-- name: record_observation
-- A time that Python could not read back is moved to the nearest that it can.
INSERT INTO tidegate.schema_observations (device_id, source_table, schema_hash, observed_at)
VALUES (%s, %s, %s, least(greatest(%s, '0001-01-02'::timestamptz), '9999-12-30'))
ON CONFLICT (device_id, source_table, schema_hash) DO UPDATE
SET observed_at = excluded.observed_at, received_at = now();

-- name: trim_observations
DELETE FROM tidegate.schema_observations WHERE id = ANY (ARRAY(
    SELECT id FROM tidegate.schema_observations WHERE device_id = %s ORDER BY id DESC OFFSET 2000));

-- name: observations
SELECT o.id, s.name AS source, d.name AS device, o.source_table, o.schema_hash, o.observed_at,
       o.received_at
FROM tidegate.schema_observations o
JOIN tidegate.devices d ON d.id = o.device_id
JOIN tidegate.sources s ON s.id = d.source_id
WHERE o.id > %(after)s
  AND (%(source)s::text IS NULL OR s.name = %(source)s)
  AND (%(device)s::text IS NULL OR d.name = %(device)s)
ORDER BY o.id LIMIT %(limit)s;
