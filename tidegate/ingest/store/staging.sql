-- name: insert
COPY tidegate.staged_batches
    (lineage_id, review_id, epoch_rank, late, fresh, row_count, byte_count, payload, last_seq, needs)
FROM STDIN (FORMAT binary);

-- name: oldest
SELECT b.lineage_id, b.id, b.review_id, b.epoch_rank, b.late, b.fresh, b.staged_at, b.payload, b.needs
FROM json_array_elements_text(%(ids)s::json) AS wanted (id),
LATERAL (
    SELECT *, sum(byte_count) OVER (ORDER BY id) - byte_count AS bytes_before
    FROM tidegate.staged_batches WHERE lineage_id = wanted.id::bigint ORDER BY id LIMIT %(most)s
) AS b
WHERE b.bytes_before = 0 OR b.bytes_before + b.byte_count <= %(size)s
ORDER BY b.lineage_id, b.id;

-- name: entries
SELECT b.* FROM json_array_elements_text(%s::json) AS wanted (id),
LATERAL (SELECT lineage_id, id, epoch_rank, last_seq, byte_count, staged_at, needs
         FROM tidegate.staged_batches WHERE lineage_id = wanted.id::bigint ORDER BY id LIMIT %s) AS b
ORDER BY b.lineage_id, b.id;

-- name: next
SELECT lineage_id, id, review_id, epoch_rank, late, fresh, staged_at, payload, needs
FROM tidegate.staged_batches WHERE lineage_id = %s AND id >= %s ORDER BY id LIMIT 1;

-- name: remove
-- Not a join, whose plan would suffer from the statistics of a table that is mostly empty.
DELETE FROM tidegate.staged_batches WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM tidegate.staged_batches
            WHERE lineage_id = (place ->> 0)::bigint AND id = (place ->> 1)::bigint)
    FROM jsonb_array_elements(%s::jsonb) AS place));

-- name: remove_all
DELETE FROM tidegate.staged_batches WHERE lineage_id = %s;

-- name: samples
SELECT payload FROM (
    SELECT payload, sum(row_count) OVER so_far - row_count AS rows_before,
           sum(byte_count) OVER so_far - byte_count AS bytes_before
    FROM tidegate.staged_batches WHERE review_id = %(review_id)s
    WINDOW so_far AS (ORDER BY id) ORDER BY id LIMIT 200
) AS first
WHERE rows_before < %(rows)s AND bytes_before < %(size)s;

-- name: replay_queue
-- With the size of the batch that is next, since an average would hide a snapshot's large ones.
SELECT s.name AS source, l.id AS lineage_id,
       extract(epoch FROM l.replay_at - clock_timestamp())::double precision AS due_in,
       coalesce((SELECT byte_count FROM tidegate.staged_batches
                 WHERE lineage_id = l.id ORDER BY id LIMIT 1), 0) AS next_batch_bytes
FROM tidegate.edge_table_lineages l JOIN tidegate.sources s ON s.id = l.source_id
WHERE l.staged_batches > 0 AND NOT l.holds ?| '{schema_review,materialization}'
  AND mod(l.ingress_partition, %(of)s) = ANY (%(partitions)s::integer[]) AND s.deleted_at IS NULL
  AND mod(l.id, %(lanes)s) = %(lane)s AND s.name <> ALL (%(skip)s::text[])
  AND NOT EXISTS (
      SELECT FROM tidegate.jobs j
      WHERE j.state = 'running' AND j.source_id = l.source_id AND j.kind <> 'verify'
        AND coalesce(j.source_table = l.source_table, true)
        AND (j.device IS NULL OR j.device = (SELECT name FROM tidegate.devices WHERE id = l.device_id)))
ORDER BY l.replay_at LIMIT 500;
