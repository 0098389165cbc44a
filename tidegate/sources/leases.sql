-- name: renew
-- A lease that ran out is still its owner's unless another has claimed it.
UPDATE tidegate.source_leases l SET expires_at = now() + make_interval(secs => %(seconds)s)
FROM tidegate.sources s
WHERE l.owner = %(owner)s AND s.id = l.source_id AND s.enabled AND s.deleted_at IS NULL
RETURNING l.term, s.id, s.name, s.policy::text, s.enabled, s.created_at, s.deleted_at,
       tidegate.unseal(s.client_id) AS client_id;

-- name: census
-- Sources to share out, those of them that nobody has, and the connectors that are alive.
SELECT count(*) AS sources,
       count(*) FILTER (WHERE l.expires_at IS NULL OR l.expires_at <= now()) AS free,
       (SELECT count(*) FROM tidegate.heartbeats
        WHERE role = 'connector' AND seen_at > now() - make_interval(secs => %(seconds)s)) AS connectors
FROM tidegate.sources s LEFT JOIN tidegate.source_leases l ON l.source_id = s.id
WHERE s.enabled AND s.deleted_at IS NULL;

-- name: claim
-- Of two that claim a source at once, the second finds the lease in force and gets nothing.
WITH claimed AS (
    INSERT INTO tidegate.source_leases AS l (source_id, owner, expires_at)
    SELECT s.id, %(owner)s, now() + make_interval(secs => %(seconds)s)
    FROM tidegate.sources s LEFT JOIN tidegate.source_leases held ON held.source_id = s.id
    WHERE s.enabled AND s.deleted_at IS NULL AND (held.expires_at IS NULL OR held.expires_at <= now())
    ORDER BY s.id LIMIT %(count)s
    ON CONFLICT (source_id) DO UPDATE
    SET owner = excluded.owner, expires_at = excluded.expires_at, term = l.term + 1
    WHERE l.expires_at <= now()
    RETURNING source_id, term
)
SELECT c.term, s.id, s.name, s.policy::text, s.enabled, s.created_at, s.deleted_at,
       tidegate.unseal(s.client_id) AS client_id
FROM claimed c JOIN tidegate.sources s ON s.id = c.source_id;

-- name: release
-- All of the owner's, if no sources are given.
UPDATE tidegate.source_leases SET owner = '', expires_at = now()
WHERE owner = %(owner)s AND (%(sources)s::integer[] IS NULL OR source_id = ANY (%(sources)s));

-- name: retire
DELETE FROM tidegate.heartbeats WHERE role = 'connector' AND instance = %s;

-- name: positions
SELECT source_id, partition, appended_at, next_offset
FROM tidegate.ingress_positions WHERE source_id = ANY (%s::integer[]);

-- name: report
-- Only the owner's word counts, so that a former one cannot leave stale figures.
INSERT INTO tidegate.source_states AS t
    (source_id, in_flight_bytes, halted_since, waiting_since, waiting_partition)
SELECT r.source_id, r.in_flight_bytes, now() - make_interval(secs => r.halted_for),
       now() - make_interval(secs => r.waiting_for), r.waiting_partition
FROM json_to_recordset(%(flows)s::json)
    AS r (source_id integer, in_flight_bytes bigint, halted_for float8, waiting_for float8,
          waiting_partition integer)
JOIN tidegate.source_leases l ON l.source_id = r.source_id AND l.owner = %(owner)s
ORDER BY r.source_id
ON CONFLICT (source_id) DO UPDATE
SET in_flight_bytes = excluded.in_flight_bytes, halted_since = excluded.halted_since,
    waiting_since = excluded.waiting_since, waiting_partition = excluded.waiting_partition;
