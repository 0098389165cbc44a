-- name: of_review
SELECT m.device_name AS column, sum(m.rows)::bigint AS rows,
       (array_agg(d.name ORDER BY m.rows DESC))[:20] AS devices
FROM tidegate.misfits m JOIN tidegate.devices d ON d.id = m.device_id
WHERE m.review_id = %s AND m.rows > 0 GROUP BY 1 ORDER BY 1;

-- name: of_columns
SELECT s.name AS source, t.name AS table, m.name AS column,
       (SELECT c ->> 'type' FROM jsonb_array_elements(r.mapping -> 'columns') AS c
        WHERE c ->> 'name' = m.name LIMIT 1) AS type,
       m.review_id, r.questions @> jsonb_build_array(jsonb_build_object(
           'column', m.device_name, 'reason', 'misfits', 'is_accepted', true)) AS is_accepted,
       t.record_view IS NOT NULL AS has_record, m.rows, m.devices,
       (SELECT name FROM tidegate.devices WHERE id = m.worst) AS worst_device
FROM (SELECT review_id, name, device_name, sum(rows)::bigint AS rows, count(*) AS devices,
             (array_agg(device_id ORDER BY rows DESC))[1] AS worst
      FROM tidegate.misfits WHERE rows > 0 GROUP BY 1, 2, 3) AS m
JOIN tidegate.schema_reviews r ON r.id = m.review_id
JOIN tidegate.sources s ON s.id = r.source_id AND s.deleted_at IS NULL
JOIN tidegate.mirror_tables t ON t.source_id = s.id AND t.name = r.mapping ->> 'table'
WHERE %(source)s::text IS NULL OR s.name = %(source)s
ORDER BY is_accepted, m.rows DESC, m.review_id, m.name;

-- name: of_device
SELECT review_id, device_name, rows FROM tidegate.misfits WHERE device_id = %s AND rows > 0;

-- name: ask_for_counts
WITH forgotten AS (
    DELETE FROM tidegate.misfits WHERE name = ANY (%(names)s::text[]) AND review_id IN (
        SELECT id FROM tidegate.schema_reviews
        WHERE source_id = %(source_id)s AND source_table = %(table)s)
)
INSERT INTO tidegate.misfits (device_id, review_id, name)
SELECT device_id, %(review_id)s, '' FROM tidegate.edge_table_lineages
WHERE source_id = %(source_id)s AND source_table = %(table)s
ON CONFLICT DO NOTHING;

-- name: due
-- Retention and erasure also remove rows, so a silent device is counted now and then too.
SELECT s.name AS source, r.source_id, r.source_table, d.name AS device, d.id AS device_id
FROM tidegate.misfits m JOIN tidegate.schema_reviews r ON r.id = m.review_id
JOIN tidegate.devices d ON d.id = m.device_id
JOIN tidegate.sources s ON s.id = r.source_id AND s.deleted_at IS NULL
LEFT JOIN tidegate.edge_table_lineages l ON l.device_id = d.id AND l.source_table = r.source_table
WHERE (m.counted_at IS NULL OR m.rests_until < now() AND (
           l.last_batch_at IS NULL OR l.last_batch_at > m.counted_at - interval '5 s'
           OR m.counted_at < now() - interval '5 min'))
  AND NOT EXISTS (SELECT FROM tidegate.jobs WHERE state = 'running' AND kind <> 'verify'
                    AND source_id = r.source_id AND source_table = r.source_table)
GROUP BY 1, 2, 3, 4, 5 ORDER BY min(coalesce(m.counted_at, '-infinity')), random() LIMIT 100;

-- name: stored
SELECT review_id, device_name, rows FROM tidegate.misfits
WHERE device_id = {device_id} AND review_id = ANY ('{reviews}') AND name <> '';

-- name: correct
INSERT INTO tidegate.misfits AS m (device_id, review_id, name, device_name, rows)
SELECT %s, * FROM unnest(%s::bigint[], %s::text[], %s::text[], %s::bigint[])
ON CONFLICT (device_id, review_id, name) DO UPDATE SET rows = m.rows + excluded.rows;

-- name: forget_others
DELETE FROM tidegate.misfits
WHERE device_id = %s AND review_id = ANY (%s::bigint[])
  AND (rows <= 0 OR (review_id, name, device_name) NOT IN (
      SELECT * FROM unnest(%s::bigint[], %s::text[], %s::text[])));

-- name: counted
-- A count reads all of a device's rows, so the rest after it grows with the time that it took.
UPDATE tidegate.misfits
SET counted_at = now(), rests_until = clock_timestamp() + 50 * (clock_timestamp() - now())
WHERE device_id = %s AND review_id = ANY (%s::bigint[]);

-- name: unattended
-- Their last misfits have gone with a device.
SELECT DISTINCT s.name AS source, r.source_id, r.source_table
FROM tidegate.schema_reviews r JOIN tidegate.sources s ON s.id = r.source_id AND s.deleted_at IS NULL
WHERE questions <> '[]' AND questions @> '[{"reason": "misfits", "is_accepted": false}]'
  AND NOT EXISTS (SELECT FROM tidegate.misfits WHERE review_id = r.id);

-- name: to_reread
SELECT s.name AS source, r.source_id, r.source_table
FROM tidegate.schema_reviews r JOIN tidegate.sources s ON s.id = r.source_id AND s.deleted_at IS NULL
WHERE r.needs_reread GROUP BY 1, 2, 3 ORDER BY random() LIMIT 100;

-- name: was_reread
UPDATE tidegate.schema_reviews SET needs_reread = false
WHERE source_id = %s AND source_table = %s AND needs_reread;
