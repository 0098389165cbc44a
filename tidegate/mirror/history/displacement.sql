-- name: protected
-- The protected rows under these keys, and those that were retired from under them. It makes one
-- index lookup for each key: under stale statistics a join would read the whole table.
SELECT given.device, given.key, found._key
FROM unnest($1::text[], $2::text[], $3::integer[]) AS given (device, key, rank),
LATERAL (
    SELECT _key FROM {table}
    WHERE _device = given.device AND _key >= given.key AND _key < given.key || 'A'
      AND (_key = given.key OR starts_with(_key, given.key || '@')) AND _epoch < given.rank
    OFFSET 0
) AS found;

-- name: any_protected
SELECT FROM {table}
WHERE _device = $1 AND _epoch < $2 AND ($3::text[] IS NULL OR _key = ANY ($3::text[])) LIMIT 1;

-- name: retire
-- The row gives up its key. An epoch writes a key's row only once, so the new key is unique.
UPDATE {table} SET _key = _key || '@' || _epoch WHERE _device = $1 AND _key = ANY ($2::text[]);

-- name: delete
DELETE FROM {table} WHERE _device = $1 AND _key = ANY ($2::text[]);
