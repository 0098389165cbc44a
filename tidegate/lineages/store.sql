-- name: as_json
SELECT coalesce(json_agg(named ORDER BY named.id), '[]')::text
FROM (
    SELECT l.*, (SELECT name FROM tidegate.sources WHERE id = l.source_id) AS source,
           (SELECT name FROM tidegate.devices WHERE id = l.device_id) AS device
    FROM ({query}) AS l
) AS named;

-- name: by_id
SELECT * FROM tidegate.edge_table_lineages WHERE id = %s;

-- name: matching
SELECT l.* FROM tidegate.edge_table_lineages l
JOIN tidegate.devices d ON d.id = l.device_id
JOIN tidegate.sources s ON s.id = l.source_id
WHERE l.id > %(after)s
  AND (%(source)s::text IS NULL OR s.name = %(source)s)
  AND (%(device)s::text IS NULL OR d.name = %(device)s)
  AND (%(source_table)s::text IS NULL OR l.source_table = %(source_table)s)
  AND (%(status)s::text IS NULL OR l.status = %(status)s)
  AND (%(hold)s::text IS NULL OR l.holds ? %(hold)s::text)
  AND (%(error)s::text IS NULL OR strpos(l.materialization_last_error, %(error)s) > 0)
  AND (%(search)s::text IS NULL
       OR strpos(lower(s.name || '/' || d.name || '/' || l.source_table), lower(%(search)s)) > 0
       OR l.device_id IN (SELECT id FROM tidegate.devices, jsonb_each_text(labels)
                          WHERE strpos(lower(value), lower(%(search)s)) > 0
                             OR lower(key || '=' || value) = lower(%(search)s)))
  AND (%(open_gaps)s::boolean IS NULL OR (l.gaps @> '[{"acknowledged_at": null}]') = %(open_gaps)s)
  AND (%(labels)s::jsonb IS NULL OR d.labels @> %(labels)s::jsonb)

-- name: page
ORDER BY l.id LIMIT %(limit)s;

-- name: lock_by_id
-- The last condition always holds. With it, a missing column is Postgres's error, not a lineage's.
SELECT * FROM tidegate.edge_table_lineages
WHERE id = ANY (ARRAY(SELECT json_array_elements_text(%s::json)::bigint)) AND source_table IS NOT NULL
ORDER BY id FOR NO KEY UPDATE;

-- name: lock_by_table
SELECT * FROM tidegate.edge_table_lineages
WHERE id = ANY (ARRAY(
    SELECT (SELECT id FROM tidegate.edge_table_lineages
            WHERE device_id = (pair ->> 0)::bigint AND source_table = pair ->> 1)
    FROM jsonb_array_elements(%s::jsonb) AS pair))
ORDER BY id FOR NO KEY UPDATE;

-- name: unchained
SELECT device_id, source_table FROM tidegate.edge_table_lineages
WHERE device_id = ANY (%s::bigint[]) AND NOT chained;

-- name: behind
SELECT id, source_id, device_id, source_table, ingress_partition, holds, held_for_source,
       staged_batches, staged_rows, staged_bytes, awaited_reviews
FROM tidegate.edge_table_lineages
WHERE (staged_batches > 0 OR status = 'paused')
  AND mod(ingress_partition, %(of)s) = ANY (%(partitions)s::integer[]);

-- name: with_schema
SELECT id FROM tidegate.edge_table_lineages
WHERE source_id = %s AND source_table = %s
  AND known_schemas @> jsonb_build_array(jsonb_build_array(%s::bigint));

-- name: reserve_ids
SELECT nextval((SELECT pg_get_serial_sequence('tidegate.edge_table_lineages', 'id')::regclass))
FROM generate_series(1, %s::integer);

-- name: count_tables
SELECT device_id, count(*) FROM tidegate.edge_table_lineages
WHERE device_id = ANY (ARRAY(SELECT json_array_elements_text(%s::json)::bigint))
GROUP BY device_id;

-- name: staged_bytes
SELECT source_id, sum(staged_bytes)::bigint FROM tidegate.edge_table_lineages
WHERE source_id = ANY (%s::integer[]) AND (staged_batches > 0 OR status = 'paused')
GROUP BY source_id;

-- name: create
INSERT INTO tidegate.edge_table_lineages (id, source_id, device_id, source_table, {columns})
OVERRIDING SYSTEM VALUE
SELECT id, source_id, device_id, source_table, {columns}
FROM json_populate_recordset(NULL::tidegate.edge_table_lineages, %s::json);

-- name: save
UPDATE tidegate.edge_table_lineages AS l SET ({columns}) = ({new_columns})
FROM json_populate_recordset(NULL::tidegate.edge_table_lineages, %s::json) AS n
WHERE l.id = n.id
  -- With statistics from when the table was empty, Postgres would compare every lineage with each.
  AND l.id = ANY (ARRAY(SELECT json_array_elements_text(%s::json)::bigint));

-- name: follow_deletes
SELECT bool_and(kind = 'rows' AND NOT keep_history) FROM tidegate.edge_table_lineages
WHERE source_id = %s AND source_table = %s;

-- name: bound_by_cuts
SELECT unnest(ARRAY(SELECT id FROM tidegate.edge_table_lineages WHERE device_id = bound.device_id))
FROM (
    SELECT DISTINCT device_id FROM tidegate.edge_table_lineages l
    WHERE id = ANY (ARRAY(SELECT json_array_elements_text(%s::json)::bigint)) AND (%s OR (
        SELECT true FROM tidegate.staged_batches WHERE lineage_id = l.id AND needs IS NOT NULL LIMIT 1))
) AS bound;
