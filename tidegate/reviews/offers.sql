-- name: watch
INSERT INTO tidegate.type_offers AS o (source_id, source_table, review_id, unshown, offered)
VALUES (%(source_id)s, %(table)s, %(review_id)s, %(columns)s::text[], %(offered)s::jsonb)
ON CONFLICT (source_id, source_table) DO UPDATE
SET review_id = excluded.review_id, offered = o.offered || excluded.offered,
    unshown = ARRAY(SELECT DISTINCT unnest(o.unshown || excluded.unshown)),
    began_at = DEFAULT, looked_at = DEFAULT, rests_until = DEFAULT;

-- name: due
SELECT s.name AS source, o.source_id, o.source_table, o.review_id, o.unshown
FROM tidegate.type_offers o JOIN tidegate.sources s ON s.id = o.source_id AND s.deleted_at IS NULL
WHERE o.unshown <> '{}' AND o.rests_until <= now() AND EXISTS (
    SELECT FROM tidegate.edge_table_lineages l
    WHERE l.source_id = o.source_id AND l.source_table = o.source_table AND l.staged_batches = 0
      AND l.last_batch_at > o.looked_at - interval '5 s')
ORDER BY random() LIMIT 100;

-- name: looked
-- A column may stay NULL for good, so the rests grow.
UPDATE tidegate.type_offers
SET offered = (offered - %(columns)s::text[]) || %(offered)s::jsonb, looked_at = now(),
    rests_until = now() + least((now() - began_at) / 2 + interval '1 s', interval '1 hour'),
    unshown = CASE WHEN %(is_last)s THEN '{}' ELSE unshown END
WHERE source_id = %(source_id)s AND source_table = %(table)s AND review_id = %(review_id)s;

-- name: forget_offered
UPDATE tidegate.type_offers
SET offered = '{}', unshown = ARRAY(SELECT unnest(unshown) EXCEPT SELECT jsonb_object_keys(offered))
WHERE source_id = %s AND source_table = %s;

-- name: of_tables
SELECT source_table, review_id, offered FROM tidegate.type_offers
WHERE source_id = %s AND source_table = ANY (%s::text[]) AND offered <> '{}';
