-- name: recall
-- Two rows can span a whole epoch. The last line asks for one of their sorted numbers in the range.
SELECT batch_id, first_seq, last_seq, marks FROM tidegate.batch_ledger
WHERE lineage_id = %s AND epoch_rank = %s AND last_seq >= %s AND first_seq <= %s
  AND width_bucket(first_seq - 1, %s::bigint[]) < width_bucket(last_seq, %s::bigint[]);

-- name: remember
COPY tidegate.batch_ledger (lineage_id, epoch_rank, batch_id, first_seq, last_seq, marks)
FROM STDIN (FORMAT binary);

-- name: is_outranked
SELECT FROM tidegate.outranked_epochs WHERE lineage_id = %s AND journal_epoch = %s;

-- name: outrank
INSERT INTO tidegate.outranked_epochs (lineage_id, journal_epoch, outranked_at_rank)
SELECT (r ->> 0)::bigint, r ->> 1, (r ->> 2)::integer FROM jsonb_array_elements(%s::jsonb) AS r;

-- name: forget_epochs
DELETE FROM tidegate.outranked_epochs WHERE ctid = ANY (ARRAY(
    SELECT old.ctid FROM unnest(%(ids)s::bigint[]) AS lineage (id), LATERAL (
        SELECT ctid FROM tidegate.outranked_epochs
        WHERE lineage_id = lineage.id AND outranked_at_rank < (
            SELECT outranked_at_rank FROM tidegate.outranked_epochs WHERE lineage_id = lineage.id
            ORDER BY 1 DESC OFFSET %(kept)s - 1 LIMIT 1)
        OFFSET 0) AS old));

-- name: tombstones
SELECT key, epoch_rank, commit_seq FROM tidegate.tombstones
WHERE lineage_id = %s AND key = ANY (ARRAY(SELECT json_array_elements_text(%s::json)));

-- name: bury
INSERT INTO tidegate.tombstones AS t (lineage_id, key, epoch_rank, commit_seq)
SELECT (r ->> 0)::bigint, r ->> 1, (r ->> 2)::integer, (r ->> 3)::bigint
FROM jsonb_array_elements(%s::jsonb) AS r
ON CONFLICT (lineage_id, key) DO UPDATE
SET epoch_rank = excluded.epoch_rank, commit_seq = excluded.commit_seq, deleted_at = now()
WHERE (t.epoch_rank, t.commit_seq) < (excluded.epoch_rank, excluded.commit_seq);
