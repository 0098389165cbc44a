-- name: known
SELECT DISTINCT source_table FROM tidegate.schema_reviews r
JOIN tidegate.sources s ON s.id = r.source_id
WHERE %(source)s::text IS NULL OR s.name = %(source)s ORDER BY 1;
