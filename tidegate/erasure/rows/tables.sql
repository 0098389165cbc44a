-- name: cells
SELECT _device, _key, _epoch, _seq, _schema,
       CASE WHEN _exact ?| $1::text[] THEN (
           SELECT jsonb_object_agg(name, _exact -> name)::text FROM unnest($1::text[]) AS name
       ) END,
       {residue}::text, ARRAY[{texts}]::text[]
FROM {table} WHERE {page};

-- name: stored
-- One index lookup for each key. A kept row whose key was used again has that key, `@` and a number.
SELECT found.* FROM unnest($2::text[]) AS given (key), LATERAL (
    SELECT _key, {entry}, _epoch, _seq, {record}, age(xmin) <= 0 FROM {table}
    WHERE _device = $1 AND _key >= given.key AND _key < given.key || 'A'
      AND (_key = given.key OR starts_with(_key, given.key || '@'))
    OFFSET 0
) AS found;

-- name: delete_rows
DELETE FROM {table} WHERE _device = $1 AND _key = ANY ($2::text[]);

-- name: delete_entries
DELETE FROM {table} WHERE _device = $1 AND _history_id = ANY ($2::bigint[]);
