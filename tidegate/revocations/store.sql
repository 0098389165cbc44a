-- name: add
INSERT INTO tidegate.revocations (actor, action, source, subject, facts)
VALUES (%(actor)s, %(action)s, %(source)s, %(subject)s, %(facts)s::jsonb);

-- name: tokens_facts
-- A digest of each stored digest, which names the token and is of no use to anybody else.
SELECT jsonb_build_object(
    'tokens', ARRAY(SELECT encode(sha256(secret_hash), 'hex') FROM tidegate.api_tokens
                    WHERE to_jsonb(id) <@ (%(detail)s::jsonb -> 'tokens')),
    'enrolment_tokens', ARRAY(SELECT encode(sha256(secret_hash), 'hex') FROM tidegate.enrolment_tokens
                              WHERE to_jsonb(id) <@ (%(detail)s::jsonb -> 'enrolment_tokens')));

-- name: enrolment_token_facts
SELECT jsonb_build_object('tokens', '[]'::jsonb,
                          'enrolment_tokens', ARRAY[encode(sha256(secret_hash), 'hex')])
FROM tidegate.enrolment_tokens WHERE id = (%(detail)s::jsonb ->> 'id')::bigint;

-- name: device_facts
SELECT tidegate.device_facts(d) || jsonb_build_object('labels', d.labels)
FROM tidegate.devices d JOIN tidegate.sources s ON s.id = d.source_id
WHERE s.name = %(source)s AND d.name = %(subject)s;

-- name: enrolled_facts
-- The actor is the enrolment token, as `enrolment:name#id`. One that was used up must stay so.
SELECT tidegate.device_facts(d)
       || jsonb_build_object('labels', d.labels, 'token', encode(sha256(t.secret_hash), 'hex'), 'uses', t.uses)
FROM tidegate.enrolment_tokens t JOIN tidegate.devices d USING (source_id)
WHERE t.id = substring(%(actor)s::text FROM '[0-9]+$')::bigint AND d.name = %(subject)s;

-- name: purged_device_facts
SELECT tidegate.ingested_facts(%(source)s) || jsonb_build_object('device', %(subject)s::text);

-- name: lineage_facts
SELECT tidegate.ingested_facts(%(source)s)
       || jsonb_build_object('device', device, 'table', substr(%(subject)s, length(device) + 2))
FROM split_part(%(subject)s, '/', 1) AS device;

-- name: source_facts
SELECT tidegate.ingested_facts(%(source)s);

-- name: column_facts
SELECT tidegate.ingested_facts(%(source)s) || jsonb_build_object(
    'table', detail -> 'source_table', 'columns', detail -> 'device_columns')
FROM CAST(%(detail)s AS jsonb) AS detail;

-- name: rows_facts
SELECT tidegate.ingested_facts(%(source)s) || jsonb_build_object('erased', to_jsonb(v) - 'id' - 'source')
FROM tidegate.erased_values v WHERE id = (%(detail)s::jsonb ->> 'erased_value')::bigint;

-- name: webhook_facts
-- Without the sealing key, which Kafka never has, this is of no use.
SELECT jsonb_build_object('webhook', (
    SELECT jsonb_build_object('sealed', sealed, 'host', host, 'format', format)
    FROM tidegate.webhooks w JOIN tidegate.sources s ON s.id = w.source_id WHERE s.name = %(source)s));

-- name: settings_facts
SELECT jsonb_build_object('agent', policy -> 'agent') FROM tidegate.sources WHERE name = %(source)s;

-- name: label_facts
-- Labels decide which exclusions a device has.
SELECT jsonb_build_object('device', d.name, 'labels', d.labels)
FROM tidegate.devices d JOIN tidegate.sources s ON s.id = d.source_id
WHERE s.name = %(source)s AND d.name = %(subject)s;

-- name: job_facts
SELECT %(detail)s::jsonb;

-- name: select
-- The start of the two queries below.
SELECT id, position, at, actor, action, source, subject, facts FROM tidegate.revocations

-- name: unpublished
WHERE NOT in_kafka ORDER BY position LIMIT 2000;

-- name: later
WHERE source = %s AND position > %s;

-- name: last_position
SELECT coalesce(max(position), 0) FROM tidegate.revocations;

-- name: ids
SELECT id, in_kafka FROM tidegate.revocations;

-- name: set_in_kafka
UPDATE tidegate.revocations SET in_kafka = %s WHERE id = ANY (%s::uuid[]);

-- name: count_at_risk
SELECT count(*) FROM tidegate.revocations
WHERE NOT in_kafka AND facts IS NOT NULL AND action <> ALL (%(additions)s)
  AND (%(source)s::text IS NULL OR source = %(source)s);

-- name: recover
INSERT INTO tidegate.revocations
    (id, position, at, actor, action, source, subject, facts, in_kafka, recovered_at)
SELECT id, position, at, actor, action, source, subject, facts, true, clock_timestamp()
FROM json_populate_recordset(NULL::tidegate.revocations, %s::json)
ON CONFLICT (id) DO NOTHING;

-- name: audit_again
INSERT INTO tidegate.audit_log (actor, action, source, subject, detail)
VALUES (%s, %s, %s, %s, jsonb_build_object('applied_again', true, 'first_at', %s::timestamptz));

-- name: expired
-- A device's newer entry has all that its older ones had, but for a deletion or a purge. One of
-- labels has nothing else.
SELECT id FROM tidegate.revocations old
WHERE at < now() - %s * interval '1 hour' AND in_kafka AND (
    facts IS NULL
    OR facts ?| '{account,labels}' AND action <> 'device.delete' AND EXISTS (
        SELECT FROM tidegate.revocations
        WHERE source = old.source AND subject = old.subject AND position > old.position
          AND facts IS NOT NULL AND starts_with(action, 'device.') AND in_kafka
          AND (action <> 'device.label' OR old.action = 'device.label')))
LIMIT 10000;

-- name: delete
DELETE FROM tidegate.revocations WHERE id = ANY (%s::uuid[]);

-- name: fences
SELECT facts || jsonb_build_object('action', action) FROM tidegate.revocations
WHERE source = %s AND recovered_at > now() - interval '30 days' AND facts ? 'positions';

-- name: runs
-- A restart, a failover or a restored disk gives another start time, and a restored dump other
-- objects. A dump that is loaded into the same tables gives the row another `xmin`.
SELECT coalesce((started_at, copy, written_by) = (now_started_at, now_copy, c.xmin::text), false),
       started_at, copy, timeline, now_started_at, now_copy
FROM tidegate.revocation_check c, pg_postmaster_start_time() AS now_started_at,
     concat_ws(' ', (SELECT oid FROM pg_database WHERE datname = current_database()),
               'tidegate.revocations'::regclass::oid) AS now_copy;

-- name: timeline
SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8);

-- name: note_setback
UPDATE tidegate.revocation_check SET noticed_at = now(), cause = %s, record_lost = %s;

-- name: mark_checked
-- The positions leap, so that they stay above those of any entry that is still on its way.
WITH leap AS (
    SELECT setval(name, greatest(nextval(name), %s) + 1000000)
    FROM pg_get_serial_sequence('tidegate.revocations', 'position') AS name
)
UPDATE tidegate.revocation_check
SET started_at = %s, copy = %s, timeline = %s, written_by = pg_current_xact_id()::xid::text FROM leap;

-- name: setback
SELECT cause, noticed_at, record_lost, greatest(acknowledged_at, now() - interval '7 days')
FROM tidegate.revocation_check
WHERE noticed_at > greatest(acknowledged_at, now() - interval '7 days');

-- name: recovered
SELECT count(*) OVER (), at, actor, action, source, subject FROM tidegate.revocations
WHERE recovered_at > %(since)s AND (facts IS NOT NULL) = %(lasting)s
  AND (%(source)s::text IS NULL OR source = %(source)s)
ORDER BY position LIMIT %(limit)s;

-- name: acknowledge
UPDATE tidegate.revocation_check
SET acknowledged_at = now(), written_by = pg_current_xact_id()::xid::text;
