-- name: add
INSERT INTO tidegate.misfits AS m (device_id, review_id, name, device_name, rows)
SELECT d.id, r.id, given.name, given.device_name, given.rows
FROM unnest(%s::text[], %s::text[], %s::text[], %s::bigint[]) AS given (device, name, device_name, rows)
JOIN tidegate.schema_reviews r ON r.id = %s
JOIN tidegate.devices d ON d.source_id = r.source_id AND d.name = given.device
ORDER BY d.id, given.name
ON CONFLICT (device_id, review_id, name) DO UPDATE SET rows = m.rows + excluded.rows;
