-- name: mark_link
INSERT INTO tidegate.console_links (token_id) VALUES (%s);

-- name: begin
-- Each sign-in also deletes the sessions that are over.
WITH forgotten AS (
    DELETE FROM tidegate.console_sessions
    WHERE incarnation <> %(incarnation)s OR created_at < now() - %(lifetime)s
)
INSERT INTO tidegate.console_sessions (secret_hash, token_id, incarnation)
VALUES (%(secret_hash)s, %(token_id)s, %(incarnation)s);

-- name: token
SELECT t.id FROM tidegate.console_sessions s JOIN tidegate.api_tokens t ON t.id = s.token_id
WHERE s.secret_hash = %(secret_hash)s AND s.incarnation = %(incarnation)s
  AND s.created_at >= now() - %(lifetime)s
  AND t.revoked_at IS NULL AND coalesce(t.expires_at > now(), true);

-- name: end
DELETE FROM tidegate.console_sessions WHERE secret_hash = %s
RETURNING token_id IN (SELECT token_id FROM tidegate.console_links);
