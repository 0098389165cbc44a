-- name: create
INSERT INTO tidegate.enrolment_tokens
    (source_id, name, secret_hash, imported_only, max_uses, expires_at, parent_id)
VALUES (%s, %s, %s, %s, %s, least(now() + %s * interval '1 s', %s), %s) RETURNING id;

-- name: select
-- The start of the three queries below. Deleting a source revokes its tokens.
SELECT t.id, t.name, s.name AS source, t.imported_only, t.max_uses, t.uses, t.created_at,
       t.expires_at, least(t.revoked_at, s.deleted_at) AS revoked_at, t.parent_id
FROM tidegate.enrolment_tokens t JOIN tidegate.sources s ON s.id = t.source_id

-- name: by_secret
WHERE t.secret_hash = %s;

-- name: by_id
WHERE t.id = %s;

-- name: page
WHERE t.id > %(after)s AND (%(source)s::text IS NULL OR s.name = %(source)s)
ORDER BY t.id LIMIT %(limit)s;

-- name: count_use
UPDATE tidegate.enrolment_tokens SET uses = uses + 1 WHERE id = %s;

-- name: revoke
UPDATE tidegate.enrolment_tokens SET revoked_at = now() WHERE id = %s AND revoked_at IS NULL;
