-- name: standing
SELECT name, kind, reason, first_at, last_at FROM tidegate.standing_refusals
WHERE source_id = %s AND name = %s;

-- name: nameless
SELECT name, kind, reason, first_at, last_at FROM tidegate.standing_refusals
WHERE source_id = %s AND device_id IS NULL ORDER BY name;

-- name: renew
UPDATE tidegate.refused_units SET last_at = now(), reason = %s WHERE source_id = %s AND name = %s;

-- name: begin
WITH ended AS (
    DELETE FROM tidegate.refused_units r
    WHERE source_id = %(source_id)s AND name <> %(name)s AND last_at < now() - interval '1 hour'
      AND NOT EXISTS (SELECT FROM tidegate.devices WHERE source_id = r.source_id AND name = r.name)
)
INSERT INTO tidegate.refused_units (source_id, name, kind, reason)
VALUES (%(source_id)s, %(name)s, %(kind)s, %(reason)s)
ON CONFLICT (source_id, name) DO UPDATE
SET (kind, reason, first_at, last_at) = (excluded.kind, excluded.reason, now(), now());

-- name: forget
DELETE FROM tidegate.refused_units WHERE source_id = %s AND name = %s;
