-- name: stale
SELECT DISTINCT source, name FROM tidegate.stale_followers;

-- name: follow_mirror
SELECT tidegate.follow_row_security(mirror, follower) FROM tidegate.stale_followers
WHERE source = %s AND name = %s;

-- name: inherit
-- From the mirror that was approved last. If that has been dropped, from its history table.
SELECT tidegate.inherit_row_security(origin, is_history, tidegate.relation(%(source)s, %(table)s))
FROM (
    SELECT origin, is_history
    FROM tidegate.mirror_relations m,
         LATERAL (VALUES (CASE WHEN m.name <> %(table)s THEN m.mirror END, false), (m.history, true))
             AS candidates (origin, is_history)
    WHERE m.source = %(source)s AND m.source_table = %(source_table)s AND origin IS NOT NULL
    ORDER BY (SELECT max(decided_at) FROM tidegate.schema_reviews
              WHERE source_id = m.source_id AND mapping ->> 'table' = m.name) DESC NULLS LAST,
             is_history, origin DESC
    LIMIT 1) AS last;
