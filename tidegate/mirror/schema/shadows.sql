-- name: obstacles
-- What is tied to a column of a table or of its partitions, and would not follow its shadow.
WITH columns AS (
    SELECT a.* FROM pg_attribute a
    WHERE attname = %(column)s AND (attrelid = %(table)s::regclass OR attrelid IN (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = %(table)s::regclass))
)
SELECT pg_describe_object(d.classid, d.objid, d.objsubid)
FROM columns JOIN pg_depend d
  ON d.refclassid = 'pg_class'::regclass AND d.refobjid = attrelid AND d.refobjsubid = attnum
WHERE NOT (d.classid = 'pg_rewrite'::regclass AND attrelid = %(table)s::regclass)
  AND NOT (d.classid = 'pg_class'::regclass AND EXISTS (
      SELECT FROM pg_index JOIN pg_class c ON c.oid = indexrelid
      WHERE indexrelid = d.objid AND (indrelid = %(table)s::regclass OR c.relispartition)))
UNION
SELECT 'NOT NULL' FROM columns WHERE attnotnull
UNION
SELECT 'the partitioning' FROM columns JOIN pg_partitioned_table ON partrelid = attrelid
WHERE attnum = ANY (partattrs)
ORDER BY 1;

-- name: grants
-- The statements that give a column's grants, comment and statistics target to its shadow.
SELECT format('GRANT %%s (%%I) ON %%s TO %%s%%s', privilege_type, attname, %(table)s::text,
              CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
              CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
FROM pg_attribute, aclexplode(attacl) WHERE attrelid = %(table)s::text::regclass AND attname = %(column)s
UNION ALL
SELECT format('COMMENT ON COLUMN %%s.%%I IS %%L', %(table)s::text, attname, comment)
FROM pg_attribute, col_description(attrelid, attnum) AS comment
WHERE attrelid = %(table)s::text::regclass AND attname = %(column)s AND comment IS NOT NULL
UNION ALL
SELECT format('ALTER TABLE %%s ALTER %%I SET STATISTICS %%s', %(table)s::text, attname, attstattarget)
FROM pg_attribute
WHERE attrelid = %(table)s::text::regclass AND attname = %(column)s AND attstattarget >= 0;

-- name: index_settings
-- The statements that give an index's comment and clustering to the one that takes its name.
SELECT statement FROM pg_index JOIN pg_class i ON i.oid = indexrelid,
     obj_description(indexrelid, 'pg_class') AS comment, LATERAL (VALUES
    (comment IS NOT NULL, format('COMMENT ON INDEX %%s IS %%L', indexrelid::regclass, comment)),
    (indisclustered, format('ALTER TABLE %%s CLUSTER ON %%I', indrelid::regclass, i.relname))
) AS settings (is_set, statement)
WHERE indexrelid = %s::regclass AND is_set;

-- name: index
-- Whether an index is unique, and its definition from USING on.
SELECT indisunique, substr(pg_get_indexdef(indexrelid), 1 + length(format(
    'CREATE %%sINDEX %%I ON %%s%%I.%%I ', CASE WHEN indisunique THEN 'UNIQUE ' END, i.relname,
    CASE t.relkind WHEN 'p' THEN 'ONLY ' END, n.nspname, t.relname)))
FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
JOIN pg_namespace n ON n.oid = t.relnamespace
WHERE indexrelid = %s::regclass;
