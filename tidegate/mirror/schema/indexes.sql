-- name: columns
-- The key columns of each whole B-tree index, in order. An expression is NULL.
SELECT ARRAY(SELECT a.attname::text FROM unnest(i.indkey) WITH ORDINALITY AS k (attnum, n)
             LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
             WHERE n <= i.indnkeyatts ORDER BY n)
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am am ON am.oid = c.relam
WHERE i.indrelid = to_regclass(%s) AND i.indisvalid AND i.indpred IS NULL AND am.amname = 'btree';
