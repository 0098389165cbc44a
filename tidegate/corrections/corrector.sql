-- name: note
WITH covered AS (
    DELETE FROM tidegate.corrections
    WHERE source_id = %(source_id)s AND mirror_table = %(table)s AND id = ANY (ARRAY(
        SELECT id FROM tidegate.corrections
        WHERE source_id = %(source_id)s AND mirror_table = %(table)s
          AND (%(device)s::text IS NULL OR device = %(device)s)
          AND mirrored_through <= coalesce(%(through)s, statement_timestamp())
        FOR UPDATE SKIP LOCKED))
)
INSERT INTO tidegate.corrections (source_id, mirror_table, device, mirrored_through, reason)
VALUES (%(source_id)s, %(table)s, %(device)s, coalesce(%(through)s, statement_timestamp()), %(reason)s);

-- name: mappings
SELECT id, mapping FROM tidegate.schema_reviews
WHERE source_id = %s AND source_table = %s AND status = 'approved';
