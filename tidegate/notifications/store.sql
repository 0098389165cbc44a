-- name: key
SELECT tidegate.keyed_hash(tidegate.sealing_key(), 'webhooks');

-- name: put
-- A new address is told of all that is open, and of nothing that waited for the old one.
WITH untold AS (DELETE FROM tidegate.alerts WHERE source_id = %(source_id)s AND gone_at IS NOT NULL),
again AS (UPDATE tidegate.alerts SET is_told = false
          WHERE source_id = %(source_id)s AND gone_at IS NULL),
forgotten AS (DELETE FROM tidegate.notifications WHERE source_id = %(source_id)s)
INSERT INTO tidegate.webhooks (source_id, sealed, host, format, created_by)
VALUES (%(source_id)s, %(sealed)s, %(host)s, %(format)s, %(actor)s)
ON CONFLICT (source_id) DO UPDATE
SET (sealed, host, format, created_by, created_at, error, failing_since, watch_at, send_at) = (
    excluded.sealed, excluded.host, excluded.format, excluded.created_by, now(), NULL, NULL, now(), now());

-- name: delete
DELETE FROM tidegate.webhooks WHERE source_id = %s;

-- name: view
SELECT host, format, created_by, created_at, error, failing_since,
       (SELECT count(*) FROM tidegate.notifications
        WHERE source_id = w.source_id AND state = 'waiting') AS waiting,
       ARRAY(SELECT json_build_object(
                 'cause', cause, 'devices', count(nullif(device, '')), 'since', min(since))
             FROM tidegate.alerts WHERE source_id = w.source_id AND is_told
             GROUP BY cause ORDER BY cause) AS alerts
FROM tidegate.webhooks w WHERE source_id = %s;

-- name: page
SELECT id, cause, message ->> 'text' AS text, created_at, state, attempts, error
FROM tidegate.notifications WHERE source_id = %(source_id)s AND (%(before)s = 0 OR id < %(before)s)
ORDER BY id DESC LIMIT %(limit)s;

-- name: claim_watches
UPDATE tidegate.webhooks w SET watch_at = now() + %s * interval '1 s' FROM tidegate.sources s
WHERE s.id = w.source_id AND s.deleted_at IS NULL AND w.source_id IN (
    SELECT source_id FROM tidegate.webhooks WHERE watch_at <= now() FOR NO KEY UPDATE SKIP LOCKED)
RETURNING s.name;

-- name: lock
-- It gives no row if a look that began later has been stored meanwhile.
UPDATE tidegate.webhooks SET watched_at = %(at)s
WHERE source_id = %(source_id)s AND coalesce(watched_at < %(at)s OR watched_at > now(), true);

-- name: offline
-- As announced, so neither an outage of the pipeline nor a flapping link makes news.
SELECT d.name, c.last_seen_at FROM tidegate.devices d
JOIN tidegate.device_presence p ON p.device_id = d.id AND p.offline
CROSS JOIN LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) AS c
WHERE d.source_id = %s AND d.deleted_at IS NULL AND d.revoked_at IS NULL;

-- name: alerts
SELECT cause, device, since, noticed_at, gone_at, is_told FROM tidegate.alerts WHERE source_id = %s;

-- name: remove_alerts
DELETE FROM tidegate.alerts a USING json_to_recordset(%(alerts)s::json) AS r (cause text, device text)
WHERE a.source_id = %(source_id)s AND (a.cause, a.device) = (r.cause, r.device);

-- name: add_alerts
INSERT INTO tidegate.alerts (source_id, cause, device, since, noticed_at, gone_at, is_told)
SELECT %(source_id)s, cause, device, since, noticed_at, gone_at, is_told
FROM json_populate_recordset(NULL::tidegate.alerts, %(alerts)s::json);

-- name: last_told
SELECT cause, max(created_at) FROM tidegate.notifications WHERE source_id = %s GROUP BY cause;

-- name: add
-- It ends the wait of an idle webhook. One that is being sent to, or backs off, keeps its time.
WITH woken AS (
    UPDATE tidegate.webhooks SET send_at = CASE
        WHEN is_idle OR %(is_urgent)s AND error IS NOT NULL THEN now() ELSE send_at END
    WHERE source_id = %(source_id)s)
INSERT INTO tidegate.notifications (source_id, cause, message, created_at)
VALUES (%(source_id)s, %(cause)s, %(message)s, %(at)s) RETURNING id;

-- name: forget
DELETE FROM tidegate.notifications WHERE source_id = %(source_id)s AND (
    created_at < now() - interval '7 days' AND state <> 'waiting'
    OR id <= (SELECT id FROM tidegate.notifications WHERE source_id = %(source_id)s
              ORDER BY id DESC OFFSET %(most)s LIMIT 1));

-- name: claim_sends
WITH claimed AS (
    UPDATE tidegate.webhooks w SET send_at = now() + %s * interval '1 s', is_idle = false
    FROM tidegate.sources s
    WHERE s.id = w.source_id AND s.deleted_at IS NULL AND w.source_id IN (
        SELECT source_id FROM tidegate.webhooks WHERE send_at <= now() FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING w.source_id, s.name AS source, w.sealed, w.format)
SELECT claimed.*, n.id, n.delivery_id, n.message::text, coalesce(n.attempts, 0) AS attempts
FROM claimed LEFT JOIN LATERAL (
    SELECT * FROM tidegate.notifications WHERE source_id = claimed.source_id AND state = 'waiting'
    ORDER BY id LIMIT 1) AS n ON true;

-- name: note_webhook
-- An address that was set meanwhile has another `sealed`, and is left alone.
UPDATE tidegate.webhooks
SET error = CASE WHEN %(was_tried)s THEN %(error)s ELSE error END,
    failing_since = CASE WHEN NOT %(was_tried)s THEN failing_since
                         WHEN %(error)s::text IS NOT NULL THEN coalesce(failing_since, now()) END
WHERE source_id = %(source_id)s AND sealed = %(sealed)s;

-- name: note_notification
UPDATE tidegate.notifications SET attempts = attempts + 1, error = %(error)s, state = CASE
    WHEN %(error)s::text IS NULL THEN 'delivered'
    WHEN %(is_final)s OR cause = 'test' OR created_at < now() - interval '1 day' THEN 'given_up'
    ELSE 'waiting' END
WHERE id = %(id)s;

-- name: plan_send
UPDATE tidegate.webhooks w
SET is_idle = next.attempts IS NULL, send_at = now() + interval '1 s' * CASE
    WHEN next.attempts IS NULL THEN %(idle_seconds)s WHEN next.attempts = 0 THEN 0
    ELSE %(retry_seconds)s END
FROM (SELECT (SELECT attempts FROM tidegate.notifications
              WHERE source_id = %(source_id)s AND state = 'waiting' ORDER BY id LIMIT 1)) AS next (attempts)
WHERE w.source_id = %(source_id)s;
