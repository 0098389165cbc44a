-- name: passwords
SELECT device_id, to_json(p) FROM unnest(%s::bigint[]) AS wanted,
LATERAL (SELECT * FROM tidegate.device_passwords WHERE device_id = wanted LIMIT 1) AS p;

-- name: selected
SELECT id FROM tidegate.devices
WHERE source_id = %s AND labels @> %s::jsonb AND revoked_at IS NULL AND deleted_at IS NULL
ORDER BY name;

-- name: old
SELECT p.device_id FROM tidegate.device_passwords p
WHERE p.source_id = %s AND p.is_old AND p.can_rotate AND p.requested_at IS NULL
ORDER BY p.set_at LIMIT %s;

-- name: count_pending
SELECT count(*), min(r.requested_at)
FROM tidegate.rotations r JOIN tidegate.devices d ON d.id = r.device_id
WHERE d.source_id = %s AND d.labels @> %s::jsonb;

-- name: begin
INSERT INTO tidegate.rotations (device_id, requested_by) VALUES (%s, %s);

-- name: due
-- `ask`: at once, and again whenever the device has been heard and has not answered, at doubling
-- intervals. An offline device thus has one request waiting for it at the broker. Of two agents
-- under one name the wrong one might answer, so neither is asked.
-- `apply`: once Kafka's record has the offer, so that a restore of Postgres cannot forget a hash
-- that the broker may have.
SELECT * FROM (
    SELECT s.name AS source, d.name AS device, d.id AS device_id, replace(r.id::text, '-', '') AS id,
           tidegate.unseal(d.username) AS username, d.password_hash, r.next_hash, r.requested_by,
           CASE WHEN r.next_hash IS NOT NULL THEN (
                    SELECT 'apply' WHERE NOT EXISTS (
                        SELECT FROM tidegate.revocations
                        WHERE source = s.name AND subject = d.name AND NOT in_kafka))
                WHEN EXISTS (SELECT FROM tidegate.device_replies WHERE device_id = d.id
                             AND request_id = replace(r.id::text, '-', '')) THEN 'take'
                WHEN 'rotate' = ANY (t.answers) AND t.identity ->> 'duplicate_since' IS NULL AND (
                    r.asked_at IS NULL OR t.reported_at > r.asked_at
                    AND r.asked_at < now() - 2 ^ least(r.attempts, 11) * interval '2 s') THEN 'ask'
           END AS step
    FROM tidegate.rotations r JOIN tidegate.devices d ON d.id = r.device_id
    JOIN tidegate.sources s ON s.id = d.source_id
    LEFT JOIN tidegate.device_statuses t ON t.device_id = d.id
    WHERE d.username IS NOT NULL AND s.deleted_at IS NULL
      AND (%(device_id)s::bigint IS NULL OR r.device_id = %(device_id)s)) AS pending
WHERE step IS NOT NULL ORDER BY step = 'ask', device_id LIMIT %(limit)s;

-- name: note_asked
UPDATE tidegate.rotations SET asked_at = now(), attempts = attempts + 1 WHERE device_id = %s;

-- name: note_offer
UPDATE tidegate.rotations SET next_hash = %s, error = %s WHERE device_id = %s;

-- name: finish
-- The key that the unit enrolled with would give it its first password again.
WITH ended AS (DELETE FROM tidegate.rotations WHERE device_id = %s RETURNING device_id, next_hash)
UPDATE tidegate.devices
SET password_hash = next_hash, password_set_at = now(), enrolment_key_hash = NULL
FROM ended WHERE id = device_id;

-- name: offered
SELECT d.name, r.next_hash FROM tidegate.rotations r JOIN tidegate.devices d ON d.id = r.device_id
WHERE d.source_id = %s AND r.next_hash IS NOT NULL;
