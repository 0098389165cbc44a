-- name: parse_time
-- By way of the month's first day, since the 30th of February would fail the statement.
CASE WHEN {text} ~ '^{pattern}$'
     THEN overlay({text} PLACING '01' FROM 9)::timestamptz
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

-- name: delete
DELETE FROM {table} WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM {table} AS candidate WHERE {condition} FOR UPDATE SKIP LOCKED));

-- name: pages
SELECT pg_relation_size(%s::regclass) / current_setting('block_size')::integer;
