-- name: create
-- Inserts nothing if a source is named and there is no such source.
INSERT INTO tidegate.api_tokens (name, secret_hash, scope, source_id, expires_at)
SELECT %(name)s, %(secret_hash)s, %(scope)s, s.id, %(expires_at)s
FROM (SELECT %(source)s::text AS name) AS wanted
LEFT JOIN tidegate.sources s ON s.name = wanted.name AND s.deleted_at IS NULL
WHERE wanted.name IS NULL OR s.id IS NOT NULL;

-- name: select
-- The start of the three queries below.
SELECT t.id, t.name, t.scope, s.name AS source, t.created_at, t.revoked_at, t.expires_at
FROM tidegate.api_tokens t LEFT JOIN tidegate.sources s ON s.id = t.source_id

-- name: by_secret
WHERE t.secret_hash = %s AND t.revoked_at IS NULL AND coalesce(t.expires_at > now(), true);

-- name: by_id
WHERE t.id = %s;

-- name: page
WHERE t.id > %(after)s AND (%(source)s::text IS NULL OR s.name = %(source)s)
ORDER BY t.id LIMIT %(limit)s;

-- name: revoke
UPDATE tidegate.api_tokens SET revoked_at = now() WHERE id = %s AND revoked_at IS NULL;
