-- name: note_check
-- A source is heard while a connector has it, and messages that wait are being taken in. A gap
-- between two checks means that no worker ran, or that Postgres was away.
INSERT INTO tidegate.presence_checks AS c (source_id, checked_at, listening_since)
SELECT s.id, now(), CASE WHEN s.enabled AND l.expires_at > now() AND (
           coalesce(t.queue_messages, 0) + coalesce(t.in_flight_bytes, 0) = 0
           OR EXISTS (SELECT FROM tidegate.source_metrics
                      WHERE source_id = s.id AND bucket > now() - interval '30 s'
                        AND name = 'messages_received'))
       THEN now() END
FROM tidegate.sources s
LEFT JOIN tidegate.source_leases l ON l.source_id = s.id
LEFT JOIN tidegate.source_states t ON t.source_id = s.id
WHERE s.id = %s
ON CONFLICT (source_id) DO UPDATE
SET checked_at = now(), listening_since = CASE
    WHEN excluded.listening_since IS NULL OR c.checked_at < now() - interval '30 s'
    THEN excluded.listening_since ELSE coalesce(c.listening_since, now()) END
RETURNING listening_since;

-- name: unsettled
SELECT d.id AS device_id, s.name AS source, d.name AS device, c.last_seen_at,
       c.offline_after_seconds, coalesce(p.offline, false) AS offline, p.changed_at,
       coalesce(p.flapping, false) AS flapping, p.heard_since
FROM tidegate.sources s JOIN tidegate.devices d ON d.source_id = s.id
CROSS JOIN LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) AS c
LEFT JOIN LATERAL (SELECT * FROM tidegate.device_presence WHERE device_id = d.id LIMIT 1) AS p ON true
WHERE s.id = %s AND d.deleted_at IS NULL AND d.revoked_at IS NULL AND c.last_seen_at IS NOT NULL
  AND (c.is_offline <> coalesce(p.offline, false) OR p.heard_since IS NOT NULL);

-- name: save
INSERT INTO tidegate.device_presence
SELECT * FROM json_populate_recordset(NULL::tidegate.device_presence, %s::json)
ON CONFLICT (device_id) DO UPDATE
SET (offline, changed_at, flapping, heard_since) =
    (excluded.offline, excluded.changed_at, excluded.flapping, excluded.heard_since);
