-- name: digests
-- Each mirror that has a record, with a digest of what its view and its history's indexes follow.
SELECT r.source, r.name, m.record_view, m.record_from, m.mirrored_at_column,
       m.partitioning ->> 'column', m.record_digest, md5(concat(
    r.mirror, '/', r.history, '/', tidegate.relation(r.source, m.record_view) IS NULL,
    ARRAY(SELECT concat(attname, atttypid, atttypmod) FROM pg_attribute
          WHERE attrelid IN (r.mirror, r.history) AND attnum > 0 AND NOT attisdropped
            AND NOT starts_with(attname, '_tidegate_new_') ORDER BY attrelid, attnum),
    ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = r.mirror ORDER BY 1)))
FROM tidegate.mirror_relations r JOIN tidegate.mirror_tables m USING (source_id, name)
WHERE (%(source)s::text IS NULL OR (r.source, r.name) = (%(source)s, %(table)s))
  AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = r.mirror AND attname = '_tg_row');

-- name: register
UPDATE tidegate.mirror_tables SET record_view = %s, record_digest = %s
WHERE source_id = (SELECT id FROM tidegate.sources WHERE name = %s) AND name = %s;

-- name: views
-- Only a view that still reads the function of its own name is Tidegate's.
SELECT m.record_view FROM tidegate.mirror_tables m JOIN tidegate.sources s ON s.id = m.source_id
JOIN pg_rewrite w ON w.ev_class = tidegate.relation(s.name, m.record_view)
WHERE s.name = %s AND m.name = ANY (%s::text[]) AND EXISTS (
    SELECT FROM pg_depend JOIN pg_proc f ON f.oid = refobjid AND f.proname = m.record_view::name
    WHERE classid = 'pg_rewrite'::regclass AND objid = w.oid AND refclassid = 'pg_proc'::regclass);

-- name: functions
SELECT m.record_view FROM tidegate.mirror_tables m JOIN tidegate.sources s ON s.id = m.source_id
WHERE s.name = %s AND m.record_view IS NOT NULL;

-- name: indexes
-- The columns and expressions of a table's whole indexes, and whether each has only columns.
SELECT amname, ARRAY(SELECT coalesce(attname::text, pg_get_indexdef(indexrelid, place::integer, true))
                     FROM unnest(indkey) WITH ORDINALITY AS k (attnum, place)
                     LEFT JOIN pg_attribute a ON a.attrelid = indrelid AND a.attnum = k.attnum
                     WHERE place <= indnkeyatts ORDER BY place), indexprs IS NULL
FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am ON pg_am.oid = c.relam
WHERE indrelid = %s::regclass AND indpred IS NULL AND amname IN ('btree', 'brin')
ORDER BY indnkeyatts DESC, indexrelid;

-- name: body
SELECT {mirror_columns}, {row}, {life}, _tg_created_at, _tg_deleted_at,
       coalesce(_tg_ended_by, CASE WHEN {is_retired} THEN 'replacement' END), _tg_copied_from,
       {mirrored_at}
FROM {mirror} WHERE _tg_ended_by IS DISTINCT FROM 'moved'
UNION ALL
SELECT {history_columns}, _tg_row, _tg_life, _tg_created_at, _tg_deleted_at, _tg_ended_by,
       _tg_copied_from, {changed_at}
FROM {history} WHERE _tg_ended_by <> 'moved' AND _reason <> 'baseline'

-- name: earlier_entries
-- Of the entries from before there was a record, those that are a row's last. OFFSET keeps
-- Postgres from hashing the whole table for the subquery.
UNION ALL
SELECT {history_columns}, hashtextextended(_key, _history_id) | (1::bigint << 63),
       int8multirange(int8range(_generation, _generation + 1)), NULL::timestamptz, _recorded_at,
       CASE _reason WHEN 'new_generation' THEN 'replacement' ELSE 'delete' END, NULL::text, {changed_at}
FROM {history} AS entry
WHERE _history_id <= {record_from} AND (_reason = 'new_generation' OR _op = 'delete' AND (
    _reason = 'unproven_epoch' OR _reason IN ('device', 'sweep') AND NOT EXISTS (
        SELECT FROM {history} WHERE _device = entry._device AND _key = entry._key
          AND (_epoch, _seq) = (entry._epoch, entry._seq)
          AND _reason IN ('new_generation', 'unproven_epoch') OFFSET 0)))
