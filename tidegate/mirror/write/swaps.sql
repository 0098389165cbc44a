-- name: park
-- Only the rows that the upsert will write: not those that the mirror has in a newer version.
UPDATE {table} AS mirror SET {changes}
FROM (SELECT key, seq, position + $5::bigint AS n
      FROM unnest($3::text[], $4::bigint[]) WITH ORDINALITY AS sent (key, seq, position)) AS given
WHERE mirror._device = $1 AND mirror._key = given.key AND mirror._key = ANY ($3::text[])
  AND (mirror._epoch, mirror._seq) <= ($2::integer, given.seq);

-- name: left
SELECT _key FROM {table} WHERE _device = $1 AND _epoch < $2
EXCEPT SELECT unnest($3::text[]);

-- name: not_null
SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnotnull;
