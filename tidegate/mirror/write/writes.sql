-- name: upsert
INSERT INTO {table} AS mirror (_schema, {names})
SELECT {review_id}, {arrays}
ON CONFLICT (_device, _key) DO UPDATE SET _schema = excluded._schema, {changes}
WHERE (mirror._epoch, mirror._seq) <= (excluded._epoch, excluded._seq);

-- name: held
-- One index scan for each device and partition, whatever the statistics say.
SELECT given.device, found._key FROM unnest($1::text[], $2::text[]) AS given (device, keys),
LATERAL (SELECT _key FROM {table} WHERE _device = given.device AND _key = ANY (given.keys::text[])
         FOR NO KEY UPDATE) AS found;

-- name: upsert_partitioned
-- An update moves a row whose time has changed to its new partition. No column of a table can
-- have the name `xmin`, so here it says whether the table has the row.
WITH excluded ({names}, _schema, xmin) AS (
    SELECT {arrays}, {review_id}, unnest(${is_held}::boolean[])
), updated AS (
    UPDATE {table} AS mirror SET _schema = excluded._schema, {changes} FROM excluded
    WHERE excluded.xmin
      AND mirror._device = excluded._device AND mirror._device = ANY (${held_devices}::text[])
      AND mirror._key = excluded._key AND mirror._key = ANY (${held_keys}::text[])
      AND (mirror._epoch, mirror._seq) <= (excluded._epoch, excluded._seq)
)
INSERT INTO {table} (_schema, {names})
SELECT _schema, {names} FROM excluded WHERE NOT xmin;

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
DELETE FROM {table}
WHERE _device = $1 AND _epoch < $2 AND ($3::text[] IS NULL OR _key = ANY ($3::text[]));

-- name: claim
LOCK TABLE {table} IN ROW EXCLUSIVE MODE NOWAIT;
