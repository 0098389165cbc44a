-- name: staged
SELECT b.lineage_id, b.id, b.payload FROM (
    SELECT id FROM tidegate.edge_table_lineages
    WHERE source_id = %(source_id)s AND source_table = %(table)s AND staged_batches > 0
      AND id >= %(lineage_id)s ORDER BY id LIMIT 2
) AS l, LATERAL (
    SELECT * FROM tidegate.staged_batches
    WHERE lineage_id = l.id AND id > CASE l.id WHEN %(lineage_id)s THEN %(after)s ELSE 0 END
    ORDER BY id LIMIT 4
) AS b
ORDER BY b.lineage_id, b.id LIMIT 4;

-- name: replace_staged
UPDATE tidegate.staged_batches SET payload = %b WHERE lineage_id = %s AND id = %s;

-- name: letters
-- A message that could not be read has no table, and may be of any.
SELECT id, device, source_table, code, detail, payload FROM tidegate.dead_letters
WHERE source_id = %s AND (source_table = %s OR source_table IS NULL) AND id > %s
ORDER BY id LIMIT 8;

-- name: replace_letter
UPDATE tidegate.dead_letters SET payload = %b, detail = %s WHERE id = %s;

-- name: reviews
SELECT id FROM tidegate.schema_reviews WHERE source_id = %s AND source_table = %s ORDER BY id;

-- name: replies
DELETE FROM tidegate.device_replies WHERE device_id = ANY (%s::bigint[]);

-- name: control_reasons
UPDATE tidegate.edge_pending_controls
SET reason = regexp_replace(reason, %(quoting)s, %(replacement)s)
WHERE source_table = %(table)s AND reason ~ %(quoting)s
  AND device_id IN (SELECT id FROM tidegate.devices WHERE source_id = %(source_id)s);

-- name: event_errors
UPDATE tidegate.events
SET data = (data::jsonb || CASE
    WHEN data ->> 'error' IS NOT NULL THEN jsonb_build_object('error', %(erased)s::text)
    ELSE jsonb_build_object('reason', regexp_replace(data ->> 'reason', %(quoting)s, %(replacement)s))
    END)::json
WHERE source = %(source)s AND source_table = %(table)s
  AND type <> 'integration.edge_export_segment.materialized.v1'
  AND (data ->> 'error' IS NOT NULL OR data ->> 'reason' ~ %(quoting)s);

-- name: clear_statistics
SELECT pg_clear_attribute_stats(s.schemaname, s.tablename, s.attname, s.inherited)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_stats s ON (s.schemaname, s.tablename) = (n.nspname, c.relname)
WHERE c.oid = ANY (%(table)s::regclass || ARRAY(SELECT relid FROM pg_partition_tree(%(table)s::regclass)))
  AND has_table_privilege(c.oid, 'MAINTAIN');

-- name: quoting_tables
SELECT DISTINCT tablename FROM pg_stats
WHERE schemaname = 'tidegate' AND (most_common_vals IS NOT NULL OR histogram_bounds IS NOT NULL)
  AND (tablename, attname) IN (
    ('staged_batches', 'payload'), ('dead_letters', 'payload'), ('dead_letters', 'detail'),
    ('outbox', 'parcel'), ('review_samples', 'rows'), ('device_replies', 'payload'),
    ('tombstones', 'key'), ('late_rows', 'key'), ('edge_pending_controls', 'reason'),
    ('edge_table_lineages', 'materialization_last_error'), ('published_rows', 'body'))
ORDER BY 1;
