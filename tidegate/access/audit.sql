-- name: record
INSERT INTO tidegate.audit_log (actor, action, source, subject, detail)
VALUES (%s, %s, %s, %s, %s::jsonb);

-- name: page
-- Newest first. A purged source's entries stay, but are not shown as those of a later one that
-- took its name.
SELECT id, at, actor, action, source, subject, detail
FROM tidegate.audit_log
WHERE (%(before)s = 0 OR id < %(before)s)
  AND (%(action)s::text IS NULL OR action = %(action)s)
  AND (%(source)s::text IS NULL OR source = %(source)s AND at >= coalesce(
      (SELECT created_at FROM tidegate.sources WHERE name = %(source)s), '-infinity'))
ORDER BY id DESC LIMIT %(limit)s;
