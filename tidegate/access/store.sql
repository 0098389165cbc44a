-- name: create
-- Inserts nothing if a source is named and there is no such source.
INSERT INTO tidegate.api_tokens (name, secret_hash, scope, source_id, expires_at, parent_id)
SELECT %(name)s, %(secret_hash)s, %(scope)s, s.id, %(expires_at)s, %(parent_id)s
FROM (SELECT %(source)s::text AS name) AS wanted
LEFT JOIN tidegate.sources s ON s.name = wanted.name AND s.deleted_at IS NULL
WHERE wanted.name IS NULL OR s.id IS NOT NULL;

-- name: select
-- The start of the three queries below.
SELECT t.id, t.name, t.scope, s.name AS source, t.created_at, t.revoked_at, t.expires_at,
       t.parent_id, t.grants
FROM tidegate.api_tokens t LEFT JOIN tidegate.sources s ON s.id = t.source_id

-- name: by_secret
WHERE t.secret_hash = %s AND t.revoked_at IS NULL AND coalesce(t.expires_at > now(), true);

-- name: by_id
WHERE t.id = %s;

-- name: page
WHERE t.id > %(after)s AND (%(source)s::text IS NULL OR s.name = %(source)s)
ORDER BY t.id LIMIT %(limit)s;

-- name: lock
SELECT pg_advisory_xact_lock(1953064038, 0);

-- name: family
-- The start of the two queries below. A person's sign-ins count as one token. The family goes on
-- through tokens that are revoked already.
WITH RECURSIVE family AS (
    SELECT id FROM tidegate.api_tokens
    WHERE id = %(id)s OR subject = (SELECT subject FROM tidegate.api_tokens WHERE id = %(id)s)
    UNION
    SELECT t.id FROM tidegate.api_tokens t JOIN family ON t.parent_id = family.id
    WHERE NOT %(keep_descendants)s
)

-- name: descendants
SELECT kind || ' ' || id || ': ' || name FROM (
    SELECT 'Token', id, name, parent_id, revoked_at FROM tidegate.api_tokens
    UNION ALL
    SELECT 'Enrolment token', id, name, parent_id, revoked_at FROM tidegate.enrolment_tokens)
    AS made (kind, id, name, parent_id, revoked_at)
WHERE parent_id IN (TABLE family) AND revoked_at IS NULL ORDER BY kind DESC, id;

-- name: revoke
, api AS (
    UPDATE tidegate.api_tokens SET revoked_at = now()
    WHERE id IN (TABLE family) AND revoked_at IS NULL RETURNING id
), enrolment AS (
    UPDATE tidegate.enrolment_tokens SET revoked_at = now()
    WHERE parent_id IN (TABLE family) AND revoked_at IS NULL AND NOT %(keep_descendants)s
    RETURNING id
)
SELECT ARRAY(TABLE api ORDER BY id), ARRAY(TABLE enrolment ORDER BY id);
