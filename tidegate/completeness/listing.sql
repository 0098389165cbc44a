-- name: page
WITH chosen AS MATERIALIZED (
    SELECT d.id, d.name, c.last_seen_at, p.complete_through FROM tidegate.devices d,
    LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) AS c,
    LATERAL (SELECT * FROM tidegate.device_completeness WHERE device_id = d.id LIMIT 1) AS p
    WHERE d.source_id = %(source_id)s AND d.deleted_at IS NULL AND d.labels @> %(labels)s::jsonb
)
SELECT name AS device, complete_through, last_seen_at, ARRAY(
    SELECT source_table FROM tidegate.counted_tables t
    WHERE device_id = page.id AND t.complete_through IS NOT DISTINCT FROM page.complete_through
    ORDER BY 1 LIMIT 5) AS tables
FROM (SELECT * FROM chosen, tidegate.natural_order(name) AS place
      ORDER BY last_seen_at IS NULL, complete_through NULLS FIRST, place, id
      OFFSET %(offset)s LIMIT %(limit)s) AS page
ORDER BY last_seen_at IS NULL, complete_through NULLS FIRST, place, id;
