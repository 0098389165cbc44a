-- name: left_out
-- A column by which rows were erased is still sent, since it keeps those rows out.
SELECT source_table, schema ->> 'schema_hash', ARRAY(
    SELECT jsonb_array_elements_text(mapping -> 'ignored')
    EXCEPT
    SELECT unnest(names) FROM tidegate.erased_values e
    WHERE e.source = %(source)s AND e.source_table = r.source_table)
FROM tidegate.schema_reviews r
WHERE source_id = %(source_id)s AND (source_table, schema ->> 'schema_hash') IN (
    SELECT source_table, schema ->> 'schema_hash' FROM tidegate.schema_reviews
    WHERE source_id = %(source_id)s AND mapping -> 'ignored' <> '[]');

-- name: rows
SELECT (each ->> 0) COLLATE "C", (each ->> 1) COLLATE "C", (each ->> 2) COLLATE "C",
       (each ->> 3) COLLATE "C"
FROM jsonb_array_elements({rows}::jsonb) AS each
