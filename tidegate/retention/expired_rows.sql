-- name: keep
INSERT INTO tidegate.late_rows (lineage_id, kept_until, key) SELECT %s, %s, unnest(%s::text[])
ON CONFLICT (lineage_id, key) DO UPDATE SET kept_until = excluded.kept_until;

-- name: follow
INSERT INTO tidegate.late_rows (lineage_id, kept_until, key)
SELECT lineage_id, kept_until, new_key FROM tidegate.late_rows
JOIN unnest(%s::bigint[], %s::text[], %s::text[]) AS moved (lineage_id, key, new_key)
    USING (lineage_id, key)
ON CONFLICT DO NOTHING;
