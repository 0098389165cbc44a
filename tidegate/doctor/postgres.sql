-- name: facts
WITH defaults AS (
    SELECT jsonb_object_agg(name, reset_val) AS setting FROM pg_settings
), others AS (
    -- Sessions of other programs. Only a superuser sees which of them are background workers.
    SELECT datname, usename FROM pg_stat_activity
    WHERE datname IS NOT NULL AND usename IS NOT NULL
      AND NOT (application_name ^@ 'tidegate-' AND datname = current_database())
)
SELECT current_setting('server_version_num')::integer / 10000 AS version,
       quote_ident(db.datname) AS database,
       quote_ident(login.rolname) AS username,
       current_setting('server_encoding') AS encoding,
       to_regnamespace('tidegate') IS NOT NULL AS has_schema,
       has_database_privilege(db.oid, 'CREATE') AS may_create,
       pg_is_in_recovery() AS standby,
       (setting ->> 'default_transaction_read_only')::boolean AS read_only,
       (setting ->> 'fsync')::boolean AS fsync,
       (setting ->> 'full_page_writes')::boolean AS full_page_writes,
       setting ->> 'synchronous_commit' AS synchronous_commit,
       setting ->> 'synchronous_standby_names' <> '' AS has_synchronous_standbys,
       (setting ->> 'statement_timeout')::integer AS statement_timeout_ms,
       greatest(0, least(
           (setting ->> 'max_connections')::integer
               - (setting ->> 'superuser_reserved_connections')::integer
               - coalesce((setting ->> 'reserved_connections')::integer, 0)
               - (SELECT count(*) FROM others),
           nullif(db.datconnlimit, -1) - (SELECT count(*) FROM others WHERE datname = db.datname),
           nullif(login.rolconnlimit, -1)
               - (SELECT count(*) FROM others WHERE usename = login.rolname)
       )) AS connection_limit,
       extract(epoch FROM clock_timestamp())::float8 AS clock
FROM defaults, pg_database AS db, pg_roles AS login
WHERE db.datname = current_database() AND login.rolname = session_user;

-- name: denied
SELECT 'the schema tidegate' AS name FROM pg_namespace
WHERE nspname = 'tidegate'
  AND NOT (has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE'))
UNION ALL
(SELECT 'tidegate.' || quote_ident(relname) FROM pg_class
 WHERE relnamespace = to_regnamespace('tidegate') AND relkind IN ('r', 'p')
   AND NOT (SELECT bool_and(has_table_privilege(pg_class.oid, privilege))
            FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege)
 ORDER BY relname);

-- name: running
SELECT role, count(*) AS count FROM tidegate.heartbeats
WHERE seen_at > now() - interval '10 seconds'
GROUP BY role;
