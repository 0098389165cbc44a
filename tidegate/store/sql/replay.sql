-- name: waiting
SELECT s.name, extract(epoch FROM l.replay_at - clock_timestamp())::double precision, l.id,
       l.staged_bytes / l.staged_batches
FROM tidegate.edge_table_lineages l JOIN tidegate.sources s ON s.id = l.source_id
WHERE l.staged_batches > 0 AND NOT l.holds ?| '{schema_review,materialization}'
  AND mod(l.ingress_partition, %(of)s) = ANY (%(partitions)s::integer[]) AND s.deleted_at IS NULL
ORDER BY l.replay_at LIMIT 500;
