-- name: exportable
WITH mirrors AS (
    SELECT r.name, r.source_table, m.mirrored_at_column, m.record_view, h.relname::text AS history,
           (SELECT count(*) FROM pg_inherits WHERE inhparent = r.mirror) AS partitions
    FROM tidegate.mirror_relations r JOIN tidegate.mirror_tables m USING (source_id, name)
    LEFT JOIN pg_class h ON h.oid = r.history
         AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = h.oid AND attname = '_history_id')
    -- A table without this column is a user's, under a name that a mirror once had.
    WHERE r.source_id = %(id)s
      AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = r.mirror AND attname = '_key'))
SELECT each.name, kind, m.name AS mirror, source_table, written_at, tables, partitions
FROM mirrors m, LATERAL (VALUES
    (m.name, 'mirror', mirrored_at_column, ARRAY[m.name]),
    (record_view, 'record', coalesce(mirrored_at_column, '_mirrored_at'),
     array_remove(ARRAY[m.name, history], NULL)),
    (history, 'history', '_recorded_at', ARRAY[m.name, history])
) AS each (name, kind, written_at, tables)
WHERE each.name IS NOT NULL
UNION ALL
SELECT view, 'status', NULL, NULL, NULL, '{}', 0 FROM tidegate.sources s, unnest(views) AS view
WHERE s.id = %(id)s AND tidegate.relation(s.name, view) IS NOT NULL
ORDER BY mirror, name;

-- name: lock_room
SELECT current_setting('max_locks_per_transaction')::integer
     * current_setting('max_connections')::integer;

-- name: begin
-- None of these takes the snapshot. The name has no hyphen, so `settled_through` does not wait for
-- this transaction, which writes nothing, and `why` names it like any other long reader.
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
SET LOCAL application_name = 'tidegate export';
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = '10s';
SET LOCAL idle_in_transaction_session_timeout = '2min';
SET LOCAL bytea_output = hex;

-- name: whole_digits
CASE WHEN max(abs({column})) >= 1e38 THEN 99 ELSE length(trunc(max(abs({column})))::text) END

-- name: scale
max(scale({column}))

-- name: out_of_range
(min({column}) < '{first}' OR max({column}) >= '{end}')::integer

-- name: survey
SELECT {part}, count(*), {hash_sum}, ARRAY[{needs}]::integer[] FROM {relation} GROUP BY 1

-- name: are_doubles
SELECT NOT EXISTS (SELECT FROM {relation} WHERE CASE
    WHEN {column} IS NULL OR {column} IN (0, 'NaN', 'Infinity', '-Infinity') THEN false
    WHEN abs({column}) NOT BETWEEN 5e-324 AND 1.7976931348623157e308 THEN true
    ELSE {column}::float8::text::numeric <> {column} END)

-- name: rows
COPY (SELECT {position}, {hash}, {columns} FROM {relation} WHERE {wanted} ORDER BY 1)
TO STDOUT (FORMAT csv)
