-- name: list
SELECT n.nspname, c.relname, pg_get_expr(c.relpartbound, c.oid)
FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE i.inhparent = %s::regclass ORDER BY c.relname;

-- name: newest
SELECT max({column})::text FROM {default} WHERE {column} >= {start} AND {column} < {end};

-- name: stored_columns
SELECT attname FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '';

-- name: take_out
CREATE TEMPORARY TABLE tidegate_moving ON COMMIT DROP AS
WITH taken AS (
    DELETE FROM {default} WHERE {column} >= {start} AND {column} < {end} RETURNING {columns}
)
SELECT * FROM taken;

-- name: put_back
INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT * FROM pg_temp.tidegate_moving;
