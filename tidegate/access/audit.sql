-- name: record
INSERT INTO tidegate.audit_log (actor, action, source, subject, detail)
VALUES (%s, %s, %s, %s, %s::jsonb);

-- name: reading
INSERT INTO tidegate.audit_log (actor, action, source, subject, detail)
SELECT %(actor)s, 'rows.read', %(source)s, %(subject)s, %(detail)s::jsonb
WHERE NOT EXISTS (
    SELECT FROM tidegate.audit_log
    WHERE action = 'rows.read' AND actor = %(actor)s AND at > now() - %(lately)s
      AND (source, subject, detail) = (%(source)s, %(subject)s, %(detail)s::jsonb));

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
