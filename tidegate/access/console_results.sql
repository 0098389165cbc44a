-- name: claim
-- It gives the end of the audit log, after which this form's entries will come.
INSERT INTO tidegate.console_results AS r (session_hash, id, backend_pid)
VALUES (%(session)s, %(id)s, pg_backend_pid())
ON CONFLICT (session_hash, id) DO UPDATE
SET backend_pid = excluded.backend_pid, sent_at = now(), may_repeat = false, outcome = NULL
WHERE r.may_repeat
RETURNING (SELECT coalesce(max(id), 0) FROM tidegate.audit_log);

-- name: has_acted
SELECT EXISTS (SELECT FROM tidegate.audit_log WHERE id > %s AND actor = %s AND action <> 'rows.read');

-- name: finish
UPDATE tidegate.console_results
SET backend_pid = NULL, sent_at = now(), may_repeat = %(may_repeat)s, outcome = %(outcome)b
WHERE session_hash = %(session)s AND id = %(id)s;

-- name: read
SELECT sent_at, CASE WHEN backend_pid IS NULL THEN 'ended'
                     WHEN EXISTS (SELECT FROM pg_stat_activity
                                  WHERE pid = backend_pid AND backend_start <= sent_at)
                     THEN 'running' ELSE 'interrupted' END,
       CASE WHEN sent_at > now() - %(lifetime)s THEN outcome END
FROM tidegate.console_results WHERE session_hash = %(session)s AND id = %(id)s;

-- name: forget
UPDATE tidegate.console_results SET outcome = NULL
WHERE (session_hash, id) IN (
    SELECT session_hash, id FROM tidegate.console_results
    WHERE outcome IS NOT NULL AND sent_at < now() - %s FOR UPDATE SKIP LOCKED);
