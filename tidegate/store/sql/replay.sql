-- name: waiting
-- With the size of the batch that is next, since an average would hide a snapshot's large ones.
SELECT s.name, extract(epoch FROM l.replay_at - clock_timestamp())::double precision, l.id,
       coalesce((SELECT byte_count FROM tidegate.staged_batches
                 WHERE lineage_id = l.id ORDER BY id LIMIT 1), 0)
FROM tidegate.edge_table_lineages l JOIN tidegate.sources s ON s.id = l.source_id
WHERE l.staged_batches > 0 AND NOT l.holds ?| '{schema_review,materialization}'
  AND mod(l.ingress_partition, %(of)s) = ANY (%(partitions)s::integer[]) AND s.deleted_at IS NULL
  AND mod(l.id, %(lanes)s) = %(lane)s
ORDER BY l.replay_at LIMIT 500;
