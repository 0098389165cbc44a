-- name: of_source
SELECT source_table, name, erased_at, erased_by FROM tidegate.erased_columns WHERE source = %s
ORDER BY source_table, name;

-- name: add
INSERT INTO tidegate.erased_columns (source, source_table, name, erased_at, erased_by)
VALUES (%s, %s, unnest(%s::text[]), %s, %s) ON CONFLICT DO NOTHING;

-- name: remove
DELETE FROM tidegate.erased_columns WHERE source = %s AND source_table = %s AND name = ANY (%s::text[]);

-- name: forget_source
WITH of_rows AS (DELETE FROM tidegate.erased_values WHERE source = %(source)s)
DELETE FROM tidegate.erased_columns WHERE source = %(source)s;
