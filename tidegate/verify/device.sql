-- name: kept_exactly
-- Each name in the `_exact` of these rows, with the rows that have it.
SELECT kept.name, array_agg(mirror._key)
FROM {table} AS mirror, jsonb_object_keys(mirror._exact) AS kept (name)
WHERE mirror._device = $1 AND mirror._key = ANY ($2::text[])
  AND jsonb_typeof(mirror._exact) = 'object'
GROUP BY kept.name;

-- name: not_nearest
-- The rows, unless rewritten since they were read, whose column does not hold the given value.
SELECT mirror._key
FROM {table} AS mirror
JOIN unnest($2::text[], $3::bigint[], $4::text[]) AS given (key, seq, nearest)
  ON mirror._key = given.key AND mirror._seq = given.seq
WHERE mirror._device = $1 AND {cell}::text IS DISTINCT FROM given.nearest::{type}::text;
