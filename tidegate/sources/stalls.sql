-- name: stalls
SELECT s.name AS source, coalesce(passed_on.since, queued.since) AS since, passed_on.partition
FROM tidegate.sources s
JOIN tidegate.source_states t ON t.source_id = s.id
JOIN tidegate.source_leases l ON l.source_id = s.id AND l.expires_at > now()
LEFT JOIN LATERAL (
    SELECT t.waiting_since AS since, t.waiting_partition AS partition
    WHERE t.waiting_since < now() - make_interval(secs => %(seconds)s)
) AS passed_on ON true
LEFT JOIN LATERAL (
    -- A busy queue is never empty, so it counts only while nothing is ingested. A period of metrics
    -- lasts 10 s, and a limit on the rate leaves gaps of its own.
    SELECT t.queued_since AS since
    FROM LATERAL (
        SELECT now() - make_interval(secs => %(seconds)s + least(
            coalesce(1 / (s.policy ->> 'messages_per_second')::numeric, 0), 1e7)::float8) AS moment
    ) AS overdue
    WHERE t.queued_since < overdue.moment AND NOT EXISTS (
        SELECT FROM tidegate.source_metrics
        WHERE source_id = s.id AND bucket > overdue.moment - interval '10 s'
          AND name = 'messages_received' AND value > 0)
) AS queued ON true
WHERE s.enabled AND s.deleted_at IS NULL AND s.name = coalesce(%(source)s, s.name)
  AND coalesce(passed_on.since, queued.since) IS NOT NULL;
