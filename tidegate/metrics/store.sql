-- name: record
-- Ordered, so that two writers take the same locks in the same order.
INSERT INTO tidegate.source_metrics AS m (source_id, bucket, name, value)
SELECT %(source_id)s, date_bin('10 seconds', now(), 'epoch'), key, value::double precision
FROM json_each_text(%(values)s::json)
ORDER BY key
ON CONFLICT (source_id, bucket, name) DO UPDATE
SET value = CASE WHEN right(m.name, 4) = '_max' THEN greatest(m.value, excluded.value)
                 ELSE m.value + excluded.value END;

-- name: history
-- Each step, and with NULL for its time the whole period.
SELECT at, name, CASE WHEN right(name, 4) = '_max' THEN max(value) ELSE sum(value) END
FROM (
    SELECT date_bin(%(step)s, bucket, %(start)s) AS at, name, value
    FROM tidegate.source_metrics
    WHERE source_id = %(source_id)s AND bucket >= %(start)s AND bucket < %(end)s
) AS binned
GROUP BY GROUPING SETS ((at, name), (name));

-- name: note_measured
INSERT INTO tidegate.measured_minutes (source_id, minute, has_connector)
SELECT s.id, date_trunc('minute', now()), coalesce(s.enabled AND l.expires_at > now(), false)
FROM tidegate.sources s LEFT JOIN tidegate.source_leases l ON l.source_id = s.id
WHERE s.id = ANY (%s::integer[]) ORDER BY s.id
ON CONFLICT DO NOTHING;

-- name: measured
SELECT count(minute) > 0, coalesce(bool_or(has_connector), false)
FROM unnest(%(starts)s::timestamptz[]) AS start
LEFT JOIN LATERAL (
    SELECT * FROM tidegate.measured_minutes
    WHERE source_id = %(source_id)s AND minute > start - interval '1 min'
      AND minute < start + %(step)s OFFSET 0) AS m ON true
GROUP BY start ORDER BY start;
