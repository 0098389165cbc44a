-- name: values
SELECT to_json(v) FROM tidegate.erased_values v
WHERE source = %(source)s AND (%(table)s::text IS NULL OR source_table = %(table)s) ORDER BY id;

-- name: add_value
INSERT INTO tidegate.erased_values (source, source_table, device, names, salt, digest)
VALUES (%s, %s, %s, %s, %s, %s)
ON CONFLICT (source, source_table, digest, device) DO UPDATE SET names = excluded.names RETURNING id;

-- name: remove_value
DELETE FROM tidegate.erased_values
WHERE (source, source_table, device, digest) = (%s, %s, %s, %s);

-- name: marks
SELECT found.* FROM unnest(%s::text[], %s::text[]) AS given (device, digest), LATERAL (
    SELECT * FROM tidegate.erased_rows WHERE device = given.device AND key_digest = given.digest OFFSET 0
) AS found;

-- name: remove_marks
DELETE FROM tidegate.erased_rows
WHERE (device, key_digest, value_id, lineage_id) IN (
    SELECT device, key_digest, value_id, lineage_id
    FROM json_populate_recordset(NULL::tidegate.erased_rows, %s::json));

-- name: stale
SELECT * FROM tidegate.erased_rows WHERE lineage_id = ANY (%s::bigint[]) AND stale_key IS NOT NULL;

-- name: save_marks
-- A value may have been readmitted meanwhile.
INSERT INTO tidegate.erased_rows
SELECT * FROM json_populate_recordset(NULL::tidegate.erased_rows, %s::json)
WHERE value_id IN (SELECT id FROM tidegate.erased_values)
ON CONFLICT (device, key_digest, value_id, lineage_id, epoch_rank, commit_seq) DO UPDATE
SET birth = excluded.birth, is_present = excluded.is_present, held_until = excluded.held_until,
    stale_key = excluded.stale_key, stale_change = excluded.stale_change;

-- name: put_in_force
UPDATE tidegate.erased_rows SET in_force = true
WHERE lineage_id = %s AND NOT in_force AND value_id = ANY (%s::bigint[]);

-- name: suspend
UPDATE tidegate.erased_rows SET in_force = false WHERE value_id = ANY (%s::bigint[]);

-- name: count_present
-- A snapshot marks again each row that the device still has.
SELECT l.source_table, count(DISTINCT key_digest)
FROM tidegate.edge_table_lineages l
JOIN tidegate.devices d ON d.id = l.device_id
JOIN tidegate.erased_rows e ON (e.device, e.lineage_id, e.epoch_rank) = (d.name, l.id, l.epoch_rank)
WHERE l.device_id = %s AND is_present GROUP BY l.source_table;

-- name: replace_staged
UPDATE tidegate.staged_batches SET payload = %b, fresh = %s::integer[], row_count = %s
WHERE lineage_id = %s AND id = %s;

-- name: noted_keys
SELECT key FROM tidegate.tombstones WHERE lineage_id = %(lineage)s
UNION SELECT key FROM tidegate.late_rows WHERE lineage_id = %(lineage)s;

-- name: forget_keys
WITH late AS (
    DELETE FROM tidegate.late_rows WHERE lineage_id = %(lineage)s AND key = ANY (%(keys)s::text[])
)
DELETE FROM tidegate.tombstones WHERE lineage_id = %(lineage)s AND key = ANY (%(keys)s::text[]);
