-- name: parse_time
-- By way of the month's first day, since the 30th of February would fail the statement.
CASE WHEN {text} ~ '^{pattern}$'
     THEN overlay(regexp_replace({text}, '([+-][0-9:]{{4,5}}){suffix}$', '\1')
                  PLACING '01' FROM 9)::timestamptz
          + (substr({text}, 9, 2)::integer - 1) * interval '24 hours' END

-- name: is_expired
-- Rows stay if they follow their device's own deletes, or arrived live not long ago.
{is_old}
AND _device <> ALL (ARRAY(
    SELECT d.name::text FROM tidegate.edge_table_lineages l
    JOIN tidegate.devices d ON d.id = l.device_id
    WHERE l.source_id = {source_id} AND l.source_table = $2 AND l.kind = 'rows'
      AND NOT l.keep_history))
AND NOT EXISTS (
    SELECT FROM tidegate.devices d
    JOIN tidegate.edge_table_lineages l ON l.device_id = d.id AND l.source_table = $2
    JOIN tidegate.late_rows late ON late.lineage_id = l.id
    WHERE d.source_id = {source_id} AND d.name = candidate._device COLLATE "default"
      AND late.key = candidate._key AND late.kept_until > now())

-- name: lock
SELECT array_agg(ctid)::text FROM (
    SELECT ctid FROM {table} AS candidate WHERE {condition} FOR UPDATE SKIP LOCKED) AS locked;

-- name: publications
-- A slot does not say which publications it reads. Debezium takes any table, and a temporary slot
-- is no subscription's.
SELECT DISTINCT quote_ident(pubname), NOT pubviaroot AND EXISTS (
    SELECT FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid
    WHERE database = current_database() AND plugin = 'pgoutput' AND NOT temporary
      AND NOT coalesce(starts_with(application_name, 'Debezium'), false))
FROM pg_publication JOIN pg_publication_tables USING (pubname)
WHERE schemaname = %s AND tablename IN (
    SELECT relname FROM pg_partition_tree(%s::regclass) JOIN pg_class ON oid = relid)
ORDER BY 1;

-- name: record_from
SELECT record_from FROM tidegate.mirror_tables WHERE source_id = %s AND name = %s;

-- name: has_ended
-- Whether a history entry is the last of a row that the `__all` view has as ended.
(_tg_ended_by <> 'moved' AND _reason <> 'baseline'
 OR _history_id <= {record_from} AND (_op = 'delete' OR _reason = 'new_generation'))

-- name: with_versions
-- A row's earlier versions go with it, or it would seem never to have been deleted. They have its
-- number, or else follow the delete of the row that had its key before.
WITH ended AS MATERIALIZED (
    SELECT _history_id, _device, _key, _tg_row FROM {history} AS candidate
    WHERE {condition} FOR UPDATE SKIP LOCKED
)
SELECT array_agg(_history_id)::text FROM (
    SELECT own._history_id FROM ended, LATERAL (
        SELECT _history_id FROM {history} AS entry
        WHERE _device = ended._device AND _key = ended._key AND _history_id <= ended._history_id
          AND (_history_id = ended._history_id OR _tg_row = ended._tg_row
               OR _tg_row IS NULL AND _reason <> 'new_generation' AND NOT EXISTS (
                   SELECT FROM {history} WHERE _device = entry._device AND _key = entry._key
                     AND _op = 'delete' AND _history_id >= entry._history_id
                     AND _history_id < ended._history_id))
        OFFSET 0
    ) AS own) AS entries;

-- name: pages
SELECT pg_relation_size(%s::regclass) / current_setting('block_size')::integer;

-- name: is_version
_reason NOT IN ('new_generation', 'unproven_epoch', 'deleted')

-- name: lock_writers
-- Locks the lineages that have old entries in these pages, and gives the devices of those in use.
WITH wanted AS MATERIALIZED (
    SELECT l.id, d.name FROM tidegate.edge_table_lineages l JOIN tidegate.devices d ON d.id = l.device_id
    WHERE l.source_id = $2 AND l.source_table = $3 AND d.name = ANY (ARRAY(
        SELECT DISTINCT _device COLLATE "default" FROM {history}
        WHERE {pages} AND _recorded_at < $1 AND {is_version}))
)
SELECT name FROM wanted WHERE id <> ALL (ARRAY(
    SELECT id FROM tidegate.edge_table_lineages WHERE id IN (SELECT id FROM wanted)
    FOR SHARE SKIP LOCKED));

-- name: is_expired_version
-- Of the entry `candidate`. One that is not replaced waits until it is its row's first, or an earlier
-- version would take its place.
CASE WHEN NOT (_recorded_at < $1 AND {is_version}) THEN false
-- A deleted row's last version belongs to the record.
WHEN _op = 'delete' AND {is_in_record} THEN false
WHEN EXISTS (SELECT FROM {history} WHERE _device = candidate._device AND _key = candidate._key AND {is_version}
               AND _history_id > candidate._history_id AND _recorded_at < $1) THEN true
WHEN EXISTS (SELECT FROM {history} WHERE _device = candidate._device AND _key = candidate._key AND {is_version}
               AND _history_id < candidate._history_id) THEN false
WHEN _op = 'delete' THEN true
ELSE _device <> ALL ($2::text[])
    AND NOT EXISTS (SELECT FROM {history} WHERE _device = candidate._device AND _key = candidate._key
                      AND {is_version} AND _history_id > candidate._history_id)
    -- A snapshot may have written the row again since, which makes it look newer in the mirror.
    AND NOT EXISTS (SELECT FROM {mirror} AS mirror WHERE _device = candidate._device AND _key = candidate._key
                      AND (_epoch, _seq) <> (candidate._epoch, candidate._seq) AND {written} >= $1)
END
