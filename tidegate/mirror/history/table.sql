-- name: registered
-- A name that has since become a mirror's, or a user's table's, is no longer the history table's.
SELECT m.history_table FROM tidegate.mirror_tables m JOIN tidegate.sources s ON s.id = m.source_id
WHERE s.name = %s AND m.name = ANY (%s::text[]) AND NOT EXISTS (
    SELECT FROM tidegate.mirror_tables WHERE source_id = s.id AND name = m.history_table)
  AND EXISTS (
    SELECT FROM pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = '_history_id'
    WHERE n.nspname = s.name::name AND c.relname = m.history_table::name);

-- name: lock
SELECT FROM tidegate.mirror_tables
WHERE source_id = (SELECT id FROM tidegate.sources WHERE name = %s) AND name = %s FOR UPDATE;

-- name: register
UPDATE tidegate.mirror_tables SET history_table = %s
WHERE source_id = (SELECT id FROM tidegate.sources WHERE name = %s) AND name = %s;

-- name: declared_types
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;

-- name: readers
-- The roles that may read a whole table.
SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(relacl)
WHERE oid = %s::regclass AND privilege_type = 'SELECT' AND grantee <> relowner;

-- name: create
CREATE TABLE {history} (
    _device text COLLATE "C" NOT NULL,
    {columns},
    _key text COLLATE "C" NOT NULL,
    _generation integer NOT NULL,
    _op text NOT NULL,
    _reason text NOT NULL,
    _recorded_at timestamptz NOT NULL DEFAULT now(),
    _history_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);

-- name: create_index
CREATE INDEX ON {history} (_device, _key);

-- name: record
INSERT INTO {history} (_op, _reason, _generation, {names})
SELECT $1, CASE WHEN {generation} < $2 THEN 'new_generation' ELSE 'unproven_epoch' END,
       {generation}, {columns}
FROM {table}
WHERE _device = $3 AND _epoch < $4 AND ($5::text[] IS NULL OR _key = ANY ($5::text[]))
ORDER BY _epoch, _seq;

-- name: page
SELECT _history_id, _exact::text, {residue}::text, ARRAY[{texts}]::text[] FROM {history}
WHERE _schema = $1 AND {page};

-- name: rewrite
UPDATE {history} AS history SET {changes} FROM (SELECT {arrays}) AS given
WHERE history._history_id = given._history_id AND history._history_id = ANY ($1::bigint[]);
