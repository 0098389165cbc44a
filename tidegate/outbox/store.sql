-- name: post
WITH posted AS (INSERT INTO tidegate.outbox (parcel) VALUES (%b))
SELECT pg_notify(%s, '');

-- name: take
WITH first AS (
    SELECT id, sum(length(parcel)) OVER (ORDER BY id) - length(parcel) AS bytes_before
    FROM tidegate.outbox ORDER BY id LIMIT %(entries)s
), taken AS (
    DELETE FROM tidegate.outbox
    WHERE id = ANY (ARRAY(SELECT id FROM first WHERE bytes_before < %(size)s))
    RETURNING id, parcel
)
SELECT parcel FROM taken ORDER BY id;

-- name: oldest_age
SELECT extract(epoch FROM clock_timestamp() - created_at)::double precision
FROM tidegate.outbox ORDER BY id LIMIT 1;
