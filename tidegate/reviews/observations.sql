-- name: record
-- A time that Python could not read back is moved to the nearest that it can.
INSERT INTO tidegate.schema_observations (device_id, source_table, schema_hash, observed_at)
VALUES (%s, %s, %s, least(greatest(%s, '0001-01-02'::timestamptz), '9999-12-30'))
ON CONFLICT (device_id, source_table, schema_hash) DO UPDATE
SET observed_at = excluded.observed_at, received_at = now();

-- name: trim
DELETE FROM tidegate.schema_observations WHERE id = ANY (ARRAY(
    SELECT id FROM tidegate.schema_observations WHERE device_id = %s ORDER BY id DESC OFFSET 2000));

-- name: page
SELECT o.id, s.name AS source, d.name AS device, o.source_table, o.schema_hash, o.observed_at,
       o.received_at
FROM tidegate.schema_observations o
JOIN tidegate.devices d ON d.id = o.device_id
JOIN tidegate.sources s ON s.id = d.source_id
WHERE o.id > %(after)s
  AND (%(source)s::text IS NULL OR s.name = %(source)s)
  AND (%(device)s::text IS NULL OR d.name = %(device)s)
ORDER BY o.id LIMIT %(limit)s;
