-- name: columns
-- Without pg_read_all_stats, Postgres hides another role's state and times, but not the rest.
SELECT a.pid, coalesce(a.usename, '') AS role, coalesce(a.application_name, '') AS application,
       a.state, extract(epoch FROM clock_timestamp() - a.xact_start)::integer AS seconds,
       greatest(age(a.backend_xmin), age(a.backend_xid), 0) AS transactions_since,

-- name: holding
       k.virtualtransaction AS transaction
FROM (SELECT DISTINCT pid, virtualtransaction FROM pg_locks
      WHERE granted AND pid <> pg_backend_pid()
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND relation IN (SELECT to_regclass(name) FROM unnest(%(tables)s::text[]) AS name UNION
                         SELECT inhrelid FROM unnest(%(tables)s::text[]) AS name
                         JOIN pg_inherits ON inhparent = to_regclass(name))) AS k
JOIN pg_stat_activity a USING (pid)
ORDER BY seconds DESC NULLS FIRST, pid;

-- name: old
       '' AS transaction
FROM pg_stat_activity a
WHERE a.datname = current_database() AND a.usesysid IS NOT NULL AND a.pid <> pg_backend_pid()
  AND NOT starts_with(a.application_name, 'tidegate-')
  AND (greatest(age(a.backend_xmin), age(a.backend_xid)) >= %(transactions)s
       OR a.xact_start < clock_timestamp() - %(seconds)s * interval '1 s')
  AND (coalesce(a.backend_xmin, a.backend_xid) IS NOT NULL OR a.pid IN (
      SELECT k.pid FROM pg_locks k JOIN pg_class c ON c.oid = k.relation
      JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = %(source)s))
ORDER BY transactions_since DESC, seconds DESC NULLS LAST LIMIT 3;
