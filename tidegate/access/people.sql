-- name: grant
UPDATE tidegate.api_tokens SET grants = %s::jsonb, subject = %s WHERE id = %s;

-- name: expire_outdated
UPDATE tidegate.api_tokens SET expires_at = now()
WHERE subject = %s AND grants <> %s::jsonb AND expires_at > now();

-- name: switch
UPDATE tidegate.api_tokens t SET scope = %(scope)s, source_id = s.id
FROM (SELECT %(source)s::text AS name) AS wanted
LEFT JOIN tidegate.sources s ON s.name = wanted.name AND s.deleted_at IS NULL
WHERE t.id = %(id)s AND (wanted.name IS NULL OR s.id IS NOT NULL);

-- name: expire
UPDATE tidegate.api_tokens SET expires_at = least(expires_at, now()) WHERE id = %s;
