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
