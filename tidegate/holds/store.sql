-- name: supersede
-- Lookups, here and below: under stale statistics a join would read the whole source.
-- `outcome` stands for `closed_at`, whose condition would invite a scan of every open control.
UPDATE tidegate.edge_pending_controls SET closed_at = now(), outcome = 'superseded'
WHERE outcome IS NULL AND id = ANY (ARRAY(
    SELECT (SELECT id FROM tidegate.edge_pending_controls
            WHERE device_id = (SELECT id FROM tidegate.devices
                               WHERE source_id = %(source_id)s AND name = n.device)
              AND source_table = n.source_table AND closed_at IS NULL)
    FROM json_to_recordset(%(controls)s::json) AS n (device text, source_table text)));

-- name: open
-- One transaction may pause a table and resume it. Only its last word is open.
INSERT INTO tidegate.edge_pending_controls
    (control_id, device_id, source_table, lineage_id, control_kind, server_watermark, reason,
     journal_epoch, state_version, resend_at, closed_at, outcome)
SELECT control_id, d.id, source_table, lineage_id, control_kind, server_watermark, reason,
       journal_epoch, state_version, now() + interval '5 s',
       CASE WHEN lead(true) OVER later THEN now() END,
       CASE WHEN lead(true) OVER later THEN 'superseded' END
FROM json_to_recordset(%(controls)s::json) AS n (
    control_id uuid, device text, source_table text, lineage_id bigint, control_kind text,
    server_watermark bigint, reason text, journal_epoch text, state_version bigint),
LATERAL (SELECT id FROM tidegate.devices WHERE source_id = %(source_id)s AND name = n.device LIMIT 1) AS d
WINDOW later AS (PARTITION BY d.id, source_table ORDER BY state_version)
ORDER BY state_version;

-- name: acknowledge
UPDATE tidegate.edge_pending_controls SET closed_at = now(), outcome = 'acknowledged'
WHERE id = %s AND closed_at IS NULL;

-- name: newest
SELECT id, closed_at IS NOT NULL FROM tidegate.edge_pending_controls
WHERE device_id = %s AND source_table = %s ORDER BY id DESC LIMIT 1;

-- name: open_tables
SELECT device_id, source_table FROM tidegate.edge_pending_controls
WHERE device_id = ANY (%s::bigint[]) AND closed_at IS NULL;

-- name: take_overdue
-- The wait doubles from 5 s to a minute.
UPDATE tidegate.edge_pending_controls
SET attempts = attempts + 1,
    resend_at = now() + least(5 << least(attempts, 4), 60) * interval '1 s'
WHERE id = ANY (ARRAY(
    SELECT id FROM tidegate.edge_pending_controls WHERE closed_at IS NULL AND resend_at <= now()
    ORDER BY resend_at LIMIT 2000 FOR NO KEY UPDATE SKIP LOCKED))
RETURNING id;

-- name: oldest_open
SELECT s.name, extract(epoch FROM now() - min(c.created_at))::double precision
FROM tidegate.edge_pending_controls c
JOIN tidegate.devices d ON d.id = c.device_id AND d.revoked_at IS NULL
JOIN tidegate.sources s ON s.id = d.source_id
WHERE c.closed_at IS NULL GROUP BY s.name;

-- name: select
-- The start of the three queries below.
SELECT c.id, c.control_id::text, s.name AS source, d.name AS device, d.id AS device_id,
       c.source_table, c.lineage_id,
       c.control_kind, c.server_watermark, c.reason, c.journal_epoch, c.state_version, c.attempts,
       c.created_at, c.closed_at, c.closed_at IS NULL AS open, c.outcome
FROM tidegate.edge_pending_controls c
JOIN tidegate.devices d ON d.id = c.device_id
JOIN tidegate.sources s ON s.id = d.source_id

-- name: by_id
WHERE c.control_id = ANY (%s::uuid[]);

-- name: by_number
WHERE c.id = ANY (%s::bigint[]);

-- name: page
WHERE (%(after)s = 0 OR c.id {beyond} %(after)s)
  AND (%(source)s::text IS NULL OR s.name = %(source)s)
  AND (%(device)s::text IS NULL OR d.name = %(device)s)
  AND (%(lineage_id)s::bigint IS NULL OR c.lineage_id = %(lineage_id)s)
  AND (%(open)s::boolean IS NULL OR (c.closed_at IS NULL) = %(open)s)
ORDER BY c.id {direction} LIMIT %(limit)s;
