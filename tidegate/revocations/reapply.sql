-- name: revoke_tokens
WITH api AS (
    UPDATE tidegate.api_tokens SET revoked_at = %(at)s
    WHERE encode(sha256(secret_hash), 'hex') = ANY (%(tokens)s::text[]) AND revoked_at IS NULL
)
UPDATE tidegate.enrolment_tokens SET revoked_at = %(at)s
WHERE encode(sha256(secret_hash), 'hex') = ANY (%(enrolment_tokens)s::text[]) AND revoked_at IS NULL;

-- name: count_uses
UPDATE tidegate.enrolment_tokens SET uses = greatest(uses, %(uses)s)
WHERE encode(sha256(secret_hash), 'hex') = %(token)s;

-- name: add_device
INSERT INTO tidegate.devices (source_id, name) VALUES (%(source_id)s, %(device)s)
ON CONFLICT (source_id, name) DO NOTHING;

-- name: forget_old_account
UPDATE tidegate.devices d SET username = NULL, password_hash = NULL, lost_account = %(account)s
WHERE source_id = %(source_id)s AND name = %(device)s
  AND tidegate.device_facts(d) ->> 'account' IS DISTINCT FROM %(account)s;

-- name: set_device
UPDATE tidegate.devices
SET revoked_at = %(revoked_at)s, deleted_at = %(deleted_at)s, enrolment = %(enrolment)s,
    enrolment_key_hash = decode(%(unit)s, 'hex')
WHERE source_id = %(source_id)s AND name = %(device)s RETURNING id;

-- name: set_rotation
-- An entry from before devices rotated by themselves has neither of these facts.
WITH facts AS (SELECT %(facts)s::jsonb AS f), aged AS (
    UPDATE tidegate.devices SET password_set_at = (f ->> 'password_set_at')::timestamptz
    FROM facts WHERE id = %(device_id)s AND f ? 'password_set_at'
), ended AS (
    DELETE FROM tidegate.rotations USING facts
    WHERE device_id = %(device_id)s AND f #> '{rotation, id}' IS NULL
)
INSERT INTO tidegate.rotations (device_id, id, requested_at, requested_by, next_hash)
SELECT %(device_id)s, r.id, r.requested_at, r.requested_by, r.next_hash
FROM facts, jsonb_populate_record(NULL::tidegate.rotations, nullif(f -> 'rotation', 'null')) AS r
WHERE r.id IS NOT NULL
ON CONFLICT (device_id) DO UPDATE
SET (id, requested_at, requested_by, next_hash, asked_at, attempts, error) =
    (excluded.id, excluded.requested_at, excluded.requested_by, excluded.next_hash, NULL, 0, NULL);
