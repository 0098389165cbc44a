-- name: request
INSERT INTO tidegate.row_backfills (lineage_id)
SELECT id FROM tidegate.edge_table_lineages
WHERE source_id = %s AND source_table = %s AND mirror_tables <> '{}' ORDER BY id
ON CONFLICT (lineage_id) DO UPDATE SET requested_at = excluded.requested_at, after_key = ''
RETURNING lineage_id;

-- name: among
SELECT lineage_id FROM tidegate.row_backfills WHERE lineage_id = ANY (%s::bigint[]);

-- name: next
SELECT s.name, b.lineage_id FROM tidegate.row_backfills b
JOIN tidegate.edge_table_lineages l ON l.id = b.lineage_id
JOIN tidegate.sources s ON s.id = l.source_id AND s.deleted_at IS NULL
WHERE b.due_at <= clock_timestamp() ORDER BY b.due_at LIMIT 1;

-- name: lock
SELECT requested_at, after_key FROM tidegate.row_backfills WHERE lineage_id = %s FOR UPDATE;

-- name: advance
UPDATE tidegate.row_backfills SET after_key = %s, due_at = clock_timestamp() WHERE lineage_id = %s;

-- name: postpone
UPDATE tidegate.row_backfills SET due_at = clock_timestamp() + interval '1 s' WHERE lineage_id = %s;

-- name: finish
DELETE FROM tidegate.row_backfills WHERE lineage_id = %s;
