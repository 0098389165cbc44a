-- name: settings
-- The lock timeout is below Postgres's wait for a deadlock, so a writer is never the victim of one.
SET LOCAL lock_timeout = '200ms';
SET LOCAL statement_timeout = '120s';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL work_mem = '64MB';

-- name: wait_as_usual
SET LOCAL lock_timeout = {timeout};

-- name: relations
-- A relation, and all that its definition reads. pg_depend would leave the catalogs out.
WITH RECURSIVE used (oid) AS (
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = %s::text AND c.relname = %s::text AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
    UNION
    SELECT found[1]::oid
    FROM used JOIN pg_rewrite r ON r.ev_class = used.oid AND r.ev_type = '1',
         regexp_matches(r.ev_action::text, ' :relid ([0-9]+)', 'g') AS found)
SELECT c.oid::bigint, n.nspname::text, whole.relname::text
FROM used JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_class whole ON whole.oid = coalesce(pg_partition_root(c.oid), c.oid);

-- name: functions
-- What views and row security policies call that can read anything with Tidegate's rights.
SELECT DISTINCT n.nspname::text, p.proname::text
FROM (SELECT ev_action::text FROM pg_rewrite WHERE ev_class = ANY (%(oids)s::oid[]) AND ev_type = '1'
      UNION ALL
      SELECT polqual::text FROM pg_policy
      WHERE polrelid = ANY (%(oids)s::oid[]) AND row_security_active(polrelid)) AS trees (tree),
     regexp_matches(tree, ' :(?:funcid|opfuncid|aggfnoid|winfnoid) ([0-9]+)', 'g') AS found
JOIN pg_proc p ON p.oid = found[1]::oid JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE n.nspname <> 'pg_catalog'
   OR p.proname ~ '^(pg_|lo_)|_to_xml|^(current_setting|set_config|ts_stat|ts_rewrite)$';

-- name: nested_types
SELECT oid::bigint FROM pg_type WHERE oid = ANY (%s::oid[]) AND typcategory IN ('A', 'C');

-- name: compare
-- One statement, so that it reads all the tables in one snapshot.
WITH fresh (target, scope, key, body) AS MATERIALIZED ({fresh}),
differing AS MATERIALIZED (
    SELECT kept.ctid AS place, fresh.*
    FROM fresh FULL JOIN (
        SELECT ctid, * FROM tidegate.published_rows WHERE publication_id = {id} AND until IS NULL
    ) AS kept USING (target, scope, key, body)
    WHERE kept.ctid IS NULL OR fresh.target IS NULL),
ended AS (
    UPDATE tidegate.published_rows SET until = {version}
    WHERE ctid = ANY (ARRAY(SELECT place FROM differing WHERE place IS NOT NULL))),
begun AS (
    INSERT INTO tidegate.published_rows (publication_id, since, target, scope, key, body)
    SELECT {id}, {version}, target, scope, key, body FROM differing WHERE place IS NULL
    ORDER BY target, scope, length(key), key)
SELECT (SELECT count(*) FROM differing),
       (SELECT jsonb_object_agg(target, count) FROM (
            SELECT target, count(*) FROM fresh GROUP BY target) AS counted),
       (SELECT jsonb_build_array(target, key, count(*), max(octet_length(body)))
        FROM fresh WHERE key IN (SELECT key FROM differing WHERE place IS NULL)
        GROUP BY target, scope, key
        HAVING count(*) > 1 OR key = '' OR max(octet_length(body)) > {max_bytes} LIMIT 1);

-- name: analyze
ANALYZE (SKIP_LOCKED) tidegate.published_rows;

-- name: unwatched
-- A mirror gets no trigger, which would slow ingest.
SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = ANY (%s::oid[]) AND c.relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'TRIGGER')
  AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'tidegate: publish')
  AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '_mirrored_at');

-- name: watch
CREATE TRIGGER "tidegate: publish" AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table}
FOR EACH STATEMENT EXECUTE FUNCTION tidegate.wake_publisher();

-- name: watched_in_vain
SELECT tgrelid::regclass::text FROM pg_trigger
WHERE tgrelid = ANY (%s::oid[]) AND tgname = 'tidegate: publish'
  AND NOT EXISTS (SELECT FROM tidegate.publications WHERE tgrelid::bigint = ANY (relations));

-- name: unwatch
DROP TRIGGER "tidegate: publish" ON {table};
