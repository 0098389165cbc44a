-- name: upsert
INSERT INTO {table} AS mirror (_schema, {names})
SELECT {review_id}, {arrays}
ON CONFLICT (_device, _key) DO UPDATE SET _schema = excluded._schema, {changes}
WHERE (mirror._epoch, mirror._seq) <= (excluded._epoch, excluded._seq);

-- name: stamp
-- An amendment writes the same version again, and that keeps its time.
{name} = CASE WHEN (mirror._epoch, mirror._seq) = (excluded._epoch, excluded._seq)
              THEN mirror.{name} ELSE statement_timestamp() END

-- name: delete
DELETE FROM {table} AS mirror
USING unnest($1::text[], $2::text[], $3::integer[], $4::bigint[]) AS gone (device, key, epoch, seq)
WHERE mirror._device = gone.device AND mirror._key = gone.key
  AND (mirror._epoch, mirror._seq) <= (gone.epoch, gone.seq);

-- name: delete_older
DELETE FROM {table} WHERE _device = $1 AND _epoch < $2;

-- name: delete_device
DELETE FROM {table} WHERE _device = $1;

-- name: claim
LOCK TABLE {table} IN ROW EXCLUSIVE MODE NOWAIT;
