-- name: find
SELECT id FROM tidegate.edge_table_lineages
WHERE source_id = %(source_id)s AND device_id = coalesce(%(device_id)s, device_id);

-- name: mirrors
SELECT source_table, array_agg(name ORDER BY name) FROM tidegate.mirror_tables
WHERE source_id = %s GROUP BY source_table;

-- name: lineages
-- These two have no foreign key, whose check would cost every batch a lookup.
WITH ledger AS (
    DELETE FROM tidegate.batch_ledger WHERE lineage_id = ANY (%(ids)s::bigint[])
), deletes AS (
    DELETE FROM tidegate.tombstones WHERE lineage_id = ANY (%(ids)s::bigint[])
)
DELETE FROM tidegate.edge_table_lineages WHERE id = ANY (%(ids)s::bigint[]);

-- name: history
-- A key can have more entries than a page has rows, so the next page begins at the same key.
SELECT array_agg(_history_id)::text, max(_key) FROM (
    SELECT _history_id, _key FROM {history} WHERE _device = $1 AND _key >= $2 ORDER BY _key LIMIT $3
) AS page;

-- name: controls
DELETE FROM tidegate.edge_pending_controls c USING tidegate.devices d
WHERE d.id = c.device_id AND d.source_id = %(source_id)s AND d.id = coalesce(%(device_id)s, d.id);

-- name: dead_letters
DELETE FROM tidegate.dead_letters WHERE source_id = %s AND device = %s;
