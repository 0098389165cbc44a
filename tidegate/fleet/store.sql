-- name: select
-- The start of the four queries below.
SELECT d.id, s.name AS source, d.name, tidegate.unseal(d.username) AS username, d.password_hash,
       d.created_at, d.revoked_at,
       d.deleted_at, d.labels, d.enrolment, d.enrolment_key_hash, c.last_seen_at, c.agent_version,
       (SELECT complete_through FROM tidegate.device_completeness WHERE device_id = d.id),
       d.lost_account IS NOT DISTINCT FROM '' AS needs_rotation,
       p.set_at AS password_set_at, p.requested_at AS rotation_requested_at,
       coalesce(p.can_rotate, false) AS can_rotate,
       coalesce((SELECT bytes FROM tidegate.device_traffic
                 WHERE device_id = d.id AND month = this_month), 0) AS bytes_this_month,
       coalesce((SELECT bytes FROM tidegate.device_traffic
                 WHERE device_id = d.id AND month = this_month - interval '1 month'), 0)
           AS bytes_last_month
FROM tidegate.devices d JOIN tidegate.sources s ON s.id = d.source_id,
     date_trunc('month', now() AT TIME ZONE 'UTC') AS this_month,
     LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) AS c
LEFT JOIN LATERAL (SELECT * FROM tidegate.device_passwords WHERE device_id = d.id LIMIT 1) AS p ON true

-- name: by_name
WHERE d.source_id = %s AND d.name = %s;

-- name: by_names
WHERE d.source_id = %s AND d.name = ANY (%s::text[]);

-- name: by_ids
WHERE d.id = ANY (%s::bigint[]);

-- name: page
WHERE d.source_id = %(source_id)s AND d.id > %(after)s AND (%(deleted)s OR d.deleted_at IS NULL)
ORDER BY d.id LIMIT %(limit)s;

-- name: offline
SELECT device_id FROM tidegate.device_contacts WHERE device_id = ANY (%s::bigint[]) AND is_offline;

-- name: accounts
SELECT s.name AS source, d.name AS device, tidegate.unseal(d.username) AS username, d.password_hash,
       d.revoked_at IS NULL AND d.deleted_at IS NULL AS in_force
FROM tidegate.devices d JOIN tidegate.sources s ON s.id = d.source_id
WHERE d.username IS NOT NULL AND (%(source_id)s::integer IS NULL OR s.id = %(source_id)s);

-- name: lost_accounts
-- `lost_account` is empty once the broker was found to lack the account too.
SELECT name, lost_account FROM tidegate.devices WHERE source_id = %s AND lost_account > '';

-- name: adopt_account
UPDATE tidegate.devices SET username = %s, password_hash = %s, lost_account = NULL
WHERE source_id = %s AND name = %s;

-- name: give_up_accounts
UPDATE tidegate.devices SET lost_account = '' WHERE source_id = %s AND lost_account > '';

-- name: to_rotate
SELECT s.name || '/' || d.name FROM tidegate.devices d JOIN tidegate.sources s ON s.id = d.source_id
WHERE d.lost_account = '' AND d.revoked_at IS NULL AND d.deleted_at IS NULL
  AND (%(source)s::text IS NULL OR s.name = %(source)s)
ORDER BY 1 LIMIT 1000;

-- name: create
INSERT INTO tidegate.devices (source_id, name, username, password_hash) VALUES (%s, %s, %s, %s)
ON CONFLICT (source_id, name) DO NOTHING;

-- name: import
INSERT INTO tidegate.devices AS d (source_id, name, labels, username, password_hash, enrolment)
SELECT %s, name, labels, username, password_hash, 'imported'
FROM json_populate_recordset(NULL::tidegate.devices, %s::json)
ON CONFLICT (source_id, name) DO UPDATE
SET labels = excluded.labels, username = coalesce(excluded.username, d.username),
    password_hash = coalesce(excluded.password_hash, d.password_hash),
    password_set_at = CASE WHEN excluded.password_hash IS NULL THEN d.password_set_at ELSE now() END,
    lost_account = CASE WHEN excluded.password_hash IS NULL THEN d.lost_account END;

-- name: enrol
INSERT INTO tidegate.devices
    (source_id, name, username, password_hash, enrolment_key_hash, enrolment)
VALUES (%s, %s, %s, %s, %s, 'enrolled')
ON CONFLICT (source_id, name) DO UPDATE
SET (username, password_hash, enrolment_key_hash, enrolment) =
    (excluded.username, excluded.password_hash, excluded.enrolment_key_hash, excluded.enrolment),
    lost_account = NULL, password_set_at = now();

-- name: replace
UPDATE tidegate.devices
SET username = NULL, password_hash = NULL, revoked_at = NULL, enrolment = 'replaced',
    lost_account = NULL
WHERE id = %s;

-- name: set_labels
UPDATE tidegate.devices SET labels = %s::jsonb WHERE id = %s;

-- name: set_account
UPDATE tidegate.devices SET username = %s, password_hash = %s, revoked_at = NULL, enrolment = NULL,
    lost_account = NULL, password_set_at = now()
WHERE id = %s;

-- name: revoke
UPDATE tidegate.devices SET revoked_at = now() WHERE id = %s AND revoked_at IS NULL;

-- name: mark_deleted
UPDATE tidegate.devices SET deleted_at = now() WHERE id = %s AND deleted_at IS NULL;

-- name: purge
DELETE FROM tidegate.devices WHERE id = %s;

-- name: ids
-- One lookup a name, here and below: under stale statistics a join would read the whole source.
SELECT d.name, d.id, d.deleted_at IS NOT NULL
FROM json_array_elements_text(%(names)s::json) AS wanted,
LATERAL (SELECT * FROM tidegate.devices WHERE source_id = %(source_id)s AND name = wanted LIMIT 1) AS d;

-- name: register
INSERT INTO tidegate.devices (source_id, name)
SELECT %(source_id)s, wanted FROM json_array_elements_text(%(names)s::json) AS wanted
WHERE (SELECT id FROM tidegate.devices WHERE source_id = %(source_id)s AND name = wanted) IS NULL
ON CONFLICT DO NOTHING;

-- name: identities
SELECT s.device_id, s.identity, ARRAY(
    SELECT source_table FROM tidegate.edge_table_lineages
    WHERE device_id = s.device_id AND s.identity ->> 'duplicate_since' IS NOT NULL) AS held_tables
FROM json_array_elements_text(%s::json) AS wanted,
LATERAL (SELECT * FROM tidegate.device_statuses WHERE device_id = wanted::bigint LIMIT 1) AS s;

-- name: statuses
INSERT INTO tidegate.device_statuses AS s
    (device_id, reported_at, tables, conditions, identity, lists_every_table, status_interval,
     other_fields, agent_version, synced_tables, answers, settings)
SELECT device_id, now(), tables, conditions, identity, lists_every_table, status_interval,
       other_fields, agent_version, synced_tables, answers, settings
FROM json_populate_recordset(NULL::tidegate.device_statuses, %s::json)
ON CONFLICT (device_id) DO UPDATE
SET (reported_at, tables, conditions, identity, lists_every_table, status_interval, other_fields,
     agent_version, synced_tables, answers, settings) =
    (excluded.reported_at, excluded.tables, excluded.conditions, excluded.identity,
     excluded.lists_every_table, excluded.status_interval, excluded.other_fields,
     excluded.agent_version, coalesce(excluded.synced_tables, s.synced_tables),
     coalesce(excluded.answers, s.answers),
     -- The last status of an agent that cannot run does not say.
     coalesce(excluded.settings, CASE WHEN NOT excluded.lists_every_table THEN s.settings END));

-- name: traffic
INSERT INTO tidegate.device_traffic AS t (device_id, month, bytes)
SELECT key::bigint, date_trunc('month', now() AT TIME ZONE 'UTC'), value::bigint
FROM json_each_text(%s::json)
ON CONFLICT (device_id, month) DO UPDATE SET bytes = t.bytes + excluded.bytes;

-- name: reply
INSERT INTO tidegate.device_replies (device_id, request_id, payload) VALUES (%s, %s, %b);
