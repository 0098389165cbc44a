-- name: counts
SELECT s.id AS source_id,
       (SELECT count(*) FROM tidegate.edge_table_lineages WHERE source_id = s.id) AS lineages,
       (SELECT count(*) FROM tidegate.schema_reviews WHERE source_id = s.id
          AND (status = 'queued' OR questions @> '[{"is_accepted": false}]')) AS queued_reviews,
       (SELECT count(*) FROM tidegate.edge_pending_controls c
        JOIN tidegate.devices d ON d.id = c.device_id
        WHERE d.source_id = s.id AND c.closed_at IS NULL) AS open_controls,
       (SELECT count(*) FROM tidegate.dead_letters WHERE source_id = s.id) AS dead_letters
FROM tidegate.sources s WHERE s.id = ANY (%s::integer[]);

-- name: trouble
SELECT s.id AS source_id, reported.*,
       (SELECT count(*) FROM tidegate.edge_table_lineages l
        JOIN tidegate.devices d ON d.id = l.device_id AND d.deleted_at IS NULL
        WHERE l.source_id = s.id AND l.gaps @> '[{"acknowledged_at": null}]') AS lineages_with_gaps,
       (SELECT coalesce(extract(epoch FROM now() - min(c.last_seen_at)), 0)::float8
        FROM tidegate.devices d JOIN tidegate.device_presence p ON p.device_id = d.id AND p.offline,
        LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) AS c
        WHERE d.source_id = s.id AND d.deleted_at IS NULL AND d.revoked_at IS NULL)
           AS longest_offline_seconds,
       EXISTS (SELECT FROM tidegate.webhooks WHERE source_id = s.id AND error IS NOT NULL)
           AS webhook_failing
FROM tidegate.sources s, LATERAL (
    SELECT count(t.identity ->> 'duplicate_since') AS duplicate_identities,
           count(*) FILTER (WHERE t.conditions @? '$[*] ? (@.kind != "table_unsupported")')
               AS devices_with_conditions
    FROM tidegate.devices d JOIN tidegate.device_statuses t ON t.device_id = d.id
    WHERE d.source_id = s.id AND d.deleted_at IS NULL) AS reported
WHERE s.id = ANY (%s::integer[]);

-- name: troubled_devices
SELECT s.name || '/' || d.name FROM tidegate.device_statuses t
JOIN tidegate.devices d ON d.id = t.device_id AND d.deleted_at IS NULL
JOIN tidegate.sources s ON s.id = d.source_id
WHERE s.id = ANY (%s::integer[])
  AND (t.identity ->> 'duplicate_since' IS NOT NULL
       OR t.conditions @? '$[*] ? (@.kind != "table_unsupported")')
ORDER BY d.id LIMIT 10;

-- name: behind
-- By table, since each may have caps of its own.
SELECT source_id, source_table, ARRAY(SELECT jsonb_object_keys(holds)) AS holds, count(*) AS lineages,
       sum(staged_rows)::bigint AS staged_rows, sum(staged_bytes)::bigint AS staged_bytes,
       max(staged_rows) AS most_rows, max(staged_bytes) AS most_bytes
FROM tidegate.edge_table_lineages
WHERE source_id = ANY (%s::integer[]) AND (staged_batches > 0 OR status = 'paused')
GROUP BY 1, 2, 3;

-- name: workers
SELECT now(), count(*) FROM tidegate.heartbeats
WHERE role = 'worker' AND seen_at > now() - %s * interval '1 s';
