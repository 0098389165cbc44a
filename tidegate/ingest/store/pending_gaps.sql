-- name: add
INSERT INTO tidegate.pending_gaps (lineage_id, cause)
SELECT l.id, %(cause)s
FROM json_to_recordset(%(reach)s)
     AS r(source_id integer, partition integer, device text, source_table text)
JOIN tidegate.edge_table_lineages l
  ON l.source_id = coalesce(r.source_id, l.source_id)
 AND l.ingress_partition = coalesce(r.partition, l.ingress_partition)
 AND l.source_table = coalesce(r.source_table, l.source_table)
JOIN tidegate.devices d ON d.id = l.device_id AND d.name = coalesce(r.device, d.name)
WHERE NOT l.chained AND l.last_batch_at IS NOT NULL
ORDER BY l.id
ON CONFLICT DO NOTHING;

-- name: lineages
WITH orphans AS (
    DELETE FROM tidegate.pending_gaps
    WHERE NOT EXISTS (SELECT FROM tidegate.edge_table_lineages WHERE id = lineage_id)
)
SELECT DISTINCT s.name, l.id FROM tidegate.pending_gaps p
JOIN tidegate.edge_table_lineages l ON l.id = p.lineage_id
JOIN tidegate.sources s ON s.id = l.source_id
WHERE mod(l.ingress_partition, %(of)s) = ANY (%(partitions)s::integer[]);

-- name: take
DELETE FROM tidegate.pending_gaps WHERE lineage_id = ANY (%s::bigint[]) RETURNING lineage_id, cause;
