-- name: record
INSERT INTO tidegate.dead_letters AS d
    (source_id, device, source_table, channel, ingress_partition, code, detail, digest, count, size,
     payload)
VALUES (%(source_id)s, %(device)s, %(source_table)s, %(channel)s, %(partition)s, %(code)s,
        %(detail)s, %(digest)s, %(count)s, %(size)s, %(payload)b)
ON CONFLICT (source_id, digest) DO UPDATE
SET count = d.count + excluded.count, detail = excluded.detail, last_seen_at = now();

-- name: select
-- The start of the queries below.
SELECT d.id, s.name AS source, d.device, d.source_table, d.channel, d.code, d.detail, d.count,
       d.first_seen_at, d.last_seen_at, d.size,
       coalesce(length(d.payload) = d.size, false) AS retryable
FROM tidegate.dead_letters d JOIN tidegate.sources s ON s.id = d.source_id

-- name: by_id
WHERE d.id = %s;

-- name: matching
WHERE (%(source)s::text IS NULL OR s.name = %(source)s)
  AND (%(device)s::text IS NULL OR d.device = %(device)s)
  AND (%(code)s::text IS NULL OR d.code = %(code)s)

-- name: forwards
AND d.id > %(after)s ORDER BY d.id LIMIT %(limit)s;

-- name: backwards
AND (%(after)s = 0 OR d.id < %(after)s) ORDER BY d.id DESC LIMIT %(limit)s;

-- name: payload
SELECT ingress_partition, payload FROM tidegate.dead_letters WHERE id = %s;

-- name: remove
DELETE FROM tidegate.dead_letters WHERE id = %s;
