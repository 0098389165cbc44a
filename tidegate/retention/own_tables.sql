-- name: tombstones
-- A late change that is already staged still needs them, so such a lineage waits.
WITH expired AS MATERIALIZED (
    SELECT t.lineage_id, t.key FROM tidegate.tombstones t
    JOIN tidegate.edge_table_lineages l ON l.id = t.lineage_id AND l.staged_batches = 0
    WHERE t.deleted_at < now() - %(hours)s * interval '1 hour' LIMIT %(limit)s
), idle AS MATERIALIZED (
    SELECT id FROM tidegate.edge_table_lineages
    WHERE id IN (SELECT lineage_id FROM expired) AND staged_batches = 0
    FOR NO KEY UPDATE SKIP LOCKED
), gone AS (
    DELETE FROM tidegate.tombstones t USING expired e JOIN idle ON idle.id = e.lineage_id
    WHERE t.lineage_id = e.lineage_id AND t.key = e.key
    RETURNING t.lineage_id, t.epoch_rank, t.commit_seq
), raised AS (
    UPDATE tidegate.edge_table_lineages l SET floor_seq = greatest(floor_seq, newest)
    FROM (SELECT lineage_id, epoch_rank, max(commit_seq) AS newest FROM gone GROUP BY 1, 2) AS g
    WHERE l.id = g.lineage_id AND l.epoch_rank = g.epoch_rank
)
SELECT count(*) FROM gone;

-- name: jobs
WITH gone AS (
    DELETE FROM tidegate.jobs WHERE id = ANY (ARRAY(
        SELECT id FROM tidegate.jobs
        WHERE finished_at < now() - %(hours)s * interval '1 hour' LIMIT %(limit)s))
    RETURNING 1
)
SELECT count(*) FROM gone;

-- name: ledger
WITH gone AS (
    DELETE FROM tidegate.batch_ledger WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM tidegate.batch_ledger
        WHERE accepted_at < now() - %(hours)s * interval '1 hour' LIMIT %(limit)s))
    RETURNING 1
)
SELECT count(*) FROM gone;

-- name: late_rows
WITH gone AS (
    DELETE FROM tidegate.late_rows WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM tidegate.late_rows WHERE kept_until < now() - %(hours)s * interval '1 hour'
        LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
    RETURNING 1
)
SELECT count(*) FROM gone;

-- name: events
-- A position is a time in microseconds.
WITH gone AS (
    DELETE FROM tidegate.events WHERE position = ANY (ARRAY(
        SELECT position FROM tidegate.events
        WHERE position < (extract(epoch FROM now() - %(hours)s * interval '1 hour') * 1e6)::bigint
        ORDER BY position LIMIT %(limit)s))
    RETURNING 1
)
SELECT count(*) FROM gone;

-- name: controls
-- Also the resume of a deleted lineage whose device never came back for it.
WITH gone AS (
    DELETE FROM tidegate.edge_pending_controls WHERE id = ANY (ARRAY(
        SELECT id FROM tidegate.edge_pending_controls c
        WHERE closed_at < now() - %(hours)s * interval '1 hour'
           OR (closed_at IS NULL AND created_at < now() - interval '90 days'
               AND NOT EXISTS (SELECT FROM tidegate.edge_table_lineages WHERE id = c.lineage_id))
        LIMIT %(limit)s))
    RETURNING 1
)
SELECT count(*) FROM gone;

-- name: dead_letters
DELETE FROM tidegate.dead_letters WHERE id = ANY (ARRAY(
    SELECT id FROM tidegate.dead_letters
    WHERE last_seen_at < now() - %(hours)s * interval '1 hour' LIMIT %(limit)s))
RETURNING source_id, device, source_table, channel;

-- name: surplus_dead_letters
-- Each counts 500 bytes for itself, so that letters with no payload are bounded too.
-- Devices share the room evenly, so that one's noise does not push out what another needs retried.
-- `level` is the most that a device can keep. Only the letters above it are sorted, and of those
-- the highest go until the source fits.
WITH devices AS (
    SELECT source_id, device, 500 * count(*) + coalesce(sum(length(payload)), 0) AS total
    FROM tidegate.dead_letters GROUP BY 1, 2
), sources AS MATERIALIZED (
    SELECT source_id, sum(total) - %(most)s AS excess, max(floor(share)) AS level
    FROM (
        SELECT source_id, total,
               (%(most)s - sum(total) OVER rising + total)
               / (count(*) OVER (PARTITION BY source_id) - row_number() OVER rising + 1) AS share
        FROM devices WINDOW rising AS (PARTITION BY source_id ORDER BY total, device)
    ) AS shares
    GROUP BY 1 HAVING sum(total) > %(most)s
), oldest AS (
    SELECT source_id, excess, id, bytes,
           total + bytes - sum(bytes) OVER (
               PARTITION BY source_id, device ORDER BY last_seen_at, id) AS height
    FROM devices d JOIN sources USING (source_id), LATERAL (
        SELECT id, last_seen_at, 500 + coalesce(length(payload), 0) AS bytes
        FROM tidegate.dead_letters WHERE source_id = d.source_id AND device = d.device
        ORDER BY last_seen_at, id LIMIT greatest(0, ceil((total - level) / 500))) AS letters
    WHERE total > level
)
DELETE FROM tidegate.dead_letters WHERE id = ANY (ARRAY(
    SELECT id FROM (
        SELECT id, excess,
               sum(bytes) OVER (PARTITION BY source_id ORDER BY height DESC, id) - bytes AS freed
        FROM oldest) AS in_turn
    WHERE freed < excess))
RETURNING source_id, device, source_table, channel;

-- name: observations
WITH gone AS (
    DELETE FROM tidegate.schema_observations WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM tidegate.schema_observations
        WHERE received_at < now() - %(hours)s * interval '1 hour' LIMIT %(limit)s))
    RETURNING 1
)
SELECT count(*) FROM gone;

-- name: replies
WITH gone AS (
    DELETE FROM tidegate.device_replies WHERE id = ANY (ARRAY(
        SELECT id FROM tidegate.device_replies
        WHERE received_at < now() - %(hours)s * interval '1 hour' LIMIT %(limit)s))
    RETURNING 1
)
SELECT count(*) FROM gone;
