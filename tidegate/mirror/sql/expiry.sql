-- name: text_before
-- By way of the month's first day, since the 30th of February would fail the statement.
CASE WHEN {name} ~ '^{pattern}$'
     THEN overlay({name} PLACING '01' FROM 9)::timestamptz
          + (substr({name}, 9, 2)::integer - 1) * interval '24 hours' < {time} END

-- name: exempt_devices
ARRAY(SELECT d.name::text FROM tidegate.mirror_tables m
      JOIN tidegate.edge_table_lineages l USING (source_id, source_table)
      JOIN tidegate.devices d ON d.id = l.device_id
      WHERE m.source_id = {source_id} AND m.name = {table} AND m.kind = 'rows'
        AND NOT l.keep_history)

-- name: delete
DELETE FROM {table} WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM {table} AS candidate WHERE {condition} FOR UPDATE SKIP LOCKED));

-- name: pages
SELECT pg_relation_size(%s::regclass) / current_setting('block_size')::integer;
