-- name: adopt
UPDATE {table} AS mirror SET _key = given.new
FROM unnest($2::text[], $3::text[]) AS given (old, new)
WHERE mirror._device = $1 AND mirror._key = given.old AND mirror._key = ANY ($2::text[])
  AND NOT EXISTS (SELECT FROM {table} WHERE _device = $1 AND _key = given.new OFFSET 0)
RETURNING given.new, given.old;
