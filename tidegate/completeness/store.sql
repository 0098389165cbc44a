-- name: chosen
-- The start of the next three queries.
WITH chosen AS MATERIALIZED (
    SELECT d.id, d.name, c.last_seen_at, c.is_offline, p.complete_through,
           -- A device that is named is waited for, even if it has never been seen.
           (c.last_seen_at IS NOT NULL OR %(device)s::text IS NOT NULL)
           AND coalesce(p.complete_through < %(through)s::timestamptz, true) AS is_behind
    FROM tidegate.devices d,
    LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) AS c,
    LATERAL (SELECT * FROM tidegate.device_completeness WHERE device_id = d.id LIMIT 1) AS p
    WHERE d.source_id = %(source_id)s AND d.deleted_at IS NULL AND d.labels @> %(labels)s::jsonb
      AND (%(device)s::text IS NULL OR d.name = %(device)s)
)

-- name: tally
SELECT CASE WHEN count(complete_through) = count(last_seen_at) THEN min(complete_through) END
           AS complete_through,
       count(*) AS devices, count(*) - count(last_seen_at) AS never_seen,
       count(last_seen_at) - count(complete_through) AS unproven,
       (SELECT through FROM tidegate.settled) AS settled_through,
       count(*) FILTER (WHERE is_behind) AS behind
FROM chosen;

-- name: laggards
SELECT name AS device, complete_through, last_seen_at, ARRAY(
    SELECT source_table FROM tidegate.counted_tables t
    WHERE device_id = first.id AND coalesce(t.complete_through < %(through)s, true)
    ORDER BY 1 LIMIT 5) AS tables
FROM (SELECT * FROM chosen, tidegate.natural_order(name) AS place WHERE is_behind
      ORDER BY complete_through NULLS FIRST, place, id LIMIT 20) AS first
ORDER BY complete_through NULLS FIRST, place, id;

-- name: ask
-- Each is asked again only after a while, however many callers wait for it.
, asked AS (
    INSERT INTO tidegate.status_requests AS r (device_id, asked_at)
    SELECT id, now() FROM chosen WHERE is_behind AND NOT is_offline AND last_seen_at IS NOT NULL
    ORDER BY id
    ON CONFLICT (device_id) DO UPDATE SET asked_at = now()
    WHERE r.asked_at NOT BETWEEN now() - CASE WHEN r.asked_at < %(through)s THEN interval '0.2 s'
              ELSE least(greatest((now() - %(through)s) / 2, interval '2 s'), interval '1 min') END
          AND now()
    RETURNING device_id
)
SELECT name FROM chosen WHERE id IN (SELECT device_id FROM asked);

-- name: reports
SELECT s.device_id, s.synced_tables, ARRAY(
    SELECT jsonb_path_query(s.tables, '$[*] ? (@.capture_error != null).source_table') #>> '{}')
FROM json_array_elements_text(%s::json) AS wanted,
LATERAL (SELECT * FROM tidegate.device_statuses WHERE device_id = wanted::bigint LIMIT 1) AS s;

-- name: settle
-- It is stored, so that whoever can see the value can also see every transaction that had ended by
-- then, on a replica too. A session shows its transaction a moment after taking its time.
UPDATE tidegate.settled SET through = (
    SELECT least(min(xact_start), now()) - interval '1 s' FROM pg_stat_activity
    WHERE datname = current_database() AND starts_with(application_name, 'tidegate-'))
WHERE NOT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND starts_with(application_name, 'tidegate-')
      AND coalesce(state, 'disabled') = 'disabled');

-- name: unannounced
SELECT name FROM tidegate.sources s WHERE deleted_at IS NULL AND NOT EXISTS (
    SELECT FROM tidegate.announced_completeness
    WHERE source_id = s.id AND announced_at BETWEEN now() - interval '1 min' AND now());

-- name: announce
INSERT INTO tidegate.announced_completeness AS a (source_id, complete_through, announced_at)
SELECT %(id)s, %(at)s, now() WHERE %(at)s::timestamptz IS DISTINCT FROM (
    SELECT complete_through FROM tidegate.announced_completeness WHERE source_id = %(id)s)
ON CONFLICT (source_id) DO UPDATE SET (complete_through, announced_at) = (%(at)s, now())
WHERE a.announced_at NOT BETWEEN now() - interval '1 min' AND now();

-- name: lag
-- A table in its first sync counts from its first batch. One of a device that can never prove
-- anything, such as an earlier release's agent, does not count.
SELECT min(since) AS since, count(*) AS devices,
       coalesce((array_agg(name ORDER BY since, name))[:5], '{}') AS names
FROM (SELECT d.name, min(behind.since) AS since
      FROM tidegate.edge_table_lineages l
      CROSS JOIN LATERAL (
          SELECT coalesce(l.complete_through, CASE WHEN l.in_first_sync THEN l.created_at END)
      ) AS behind (since)
      JOIN tidegate.devices d ON d.id = l.device_id AND d.deleted_at IS NULL
      WHERE l.source_id = %(source_id)s AND behind.since < now() - %(least)s
        AND EXISTS (SELECT FROM tidegate.counted_tables t
                    WHERE t.device_id = l.device_id AND t.source_table = l.source_table OFFSET 0)
      GROUP BY d.name) AS devices;
