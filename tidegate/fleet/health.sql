-- name: assessed
-- The start of the queries below. It finds for every device the causes that `diagnose` finds for
-- one, and tests/fleet/test_health.py holds the two to each other. Each part is a lookup by device,
-- and Postgres leaves out those that a query does not use.
WITH asked AS MATERIALIZED (
    SELECT id, source_id, source_table, cause
    FROM tidegate.schema_reviews,
         (VALUES ('reading', 'times_unread'), ('no_room', 'no_room')) AS causes (reason, cause)
    WHERE questions <> '[]' AND questions @> jsonb_build_array(
        jsonb_build_object('reason', causes.reason, 'is_accepted', false))
), found AS (
    SELECT d.id, d.source_id, d.name, d.labels, d.revoked_at,
        c.last_seen_at, c.is_offline, c.agent_version, u.kind IS NOT NULL AS is_refused,
        coalesce((SELECT bytes FROM tidegate.device_traffic
                  WHERE device_id = d.id AND month = date_trunc('month', now())::date), 0) AS bytes,
        (SELECT coalesce(sum(staged_rows), 0) FROM tidegate.edge_table_lineages
         WHERE device_id = d.id)
        + (SELECT coalesce(sum(buffered::bigint), 0)
           FROM jsonb_path_query(t.tables, '$[*].buffered_rows ? (@ > 0)') AS buffered) AS backlog,
        array_remove(ARRAY[
            CASE WHEN d.revoked_at IS NOT NULL THEN 'revoked'
                 WHEN d.lost_account = '' THEN 'password_lost'
                 WHEN u.kind = 'enrolment' THEN 'enrolment_refused'
                 WHEN u.kind IS NOT NULL THEN 'locked_out'
                 WHEN d.username IS NULL AND (d.enrolment = 'replaced'
                      OR d.enrolment = 'imported' AND c.last_seen_at IS NULL) THEN 'not_enrolled'
                 WHEN c.last_seen_at IS NULL THEN 'never_seen'
                 WHEN c.is_offline THEN 'offline'
                 WHEN t.tables = '[]' AND t.conditions = '[]'
                  AND NOT EXISTS (SELECT FROM tidegate.edge_table_lineages
                                  WHERE device_id = d.id OFFSET 0)
                  AND NOT EXISTS (SELECT FROM tidegate.deliveries
                                  WHERE device_id = d.id AND can_receive AND NOT is_built_in
                                  OFFSET 0)
                  AND NOT EXISTS (SELECT FROM tidegate.dead_letters
                                  WHERE source_id = d.source_id AND device = d.name
                                    AND source_table IS NOT NULL AND code <> 'unknown_reference'
                                  OFFSET 0) THEN 'nothing_sent'
                 -- Elsewhere an unanswered control is only an effect.
                 WHEN t.identity ->> 'duplicate_since' IS NULL AND EXISTS (
                     SELECT FROM tidegate.edge_pending_controls p
                     JOIN tidegate.edge_table_lineages l USING (device_id, source_table)
                     WHERE device_id = d.id AND p.closed_at IS NULL
                       AND p.created_at <= now() - %(unacknowledged_seconds)s * interval '1 s'
                     OFFSET 0) THEN 'control_unacknowledged' END,
            CASE WHEN t.identity ->> 'duplicate_since' IS NOT NULL THEN 'duplicate_identity' END,
            -- The view is spared where no password is to change.
            CASE WHEN d.id IN (SELECT device_id FROM tidegate.rotations) OR d.source_id IN (
                SELECT id FROM tidegate.sources WHERE policy ->> 'rotate_after_days' IS NOT NULL)
            THEN (
                SELECT CASE WHEN obstacle IS NOT NULL THEN 'cannot_rotate'
                            WHEN requested_at IS NOT NULL THEN 'rotation_pending' END
                FROM tidegate.device_passwords WHERE device_id = d.id LIMIT 1) END,
            -- A chained device sends again what was refused, so a later batch makes it good.
            (SELECT 'dead_letters' FROM tidegate.dead_letters r
             WHERE r.source_id = d.source_id AND r.device = d.name AND r.code <> 'unknown_reference'
               AND NOT EXISTS (
                   SELECT FROM tidegate.edge_table_lineages l
                   WHERE l.device_id = d.id AND l.chained AND l.last_batch_at >= r.last_seen_at
                     AND l.source_table = coalesce(r.source_table, l.source_table))
             LIMIT 1),
            (SELECT 'values_do_not_fit' FROM tidegate.misfits m
             JOIN tidegate.schema_reviews r ON r.id = m.review_id
             JOIN tidegate.edge_table_lineages l USING (device_id, source_table)
             WHERE m.device_id = d.id AND m.rows > 0 AND NOT r.questions @> jsonb_build_array(
                 jsonb_build_object('column', m.device_name, 'reason', 'misfits', 'is_accepted', true))
             LIMIT 1)]
        || CASE WHEN EXISTS (SELECT FROM tidegate.publications) THEN ARRAY(
            SELECT CASE state WHEN 'failed' THEN 'release_failed'
                              WHEN 'drifted' THEN 'release_drifted'
                              WHEN 'applied' THEN NULL
                              ELSE CASE WHEN wanted_release IS NOT NULL THEN 'catching_up' END END
            FROM tidegate.deliveries WHERE device_id = d.id AND (
                -- An agent that takes no settings matters only if an exclusion is meant for it.
                can_receive OR publication = '_settings' AND state = 'failed' AND EXISTS (
                    SELECT FROM tidegate.sources s, LATERAL (
                        VALUES (s.policy -> 'agent'), (s.policy #> ARRAY['agent', 'devices', d.name])
                        UNION ALL
                        SELECT s.policy #> ARRAY['agent', 'labels', key || '=' || value]
                        FROM jsonb_each_text(d.labels)) AS layers (layer)
                    WHERE s.id = d.source_id
                      AND (layer ? 'exclude_tables' OR layer @? '$.tables.*.exclude_columns')))) END
        || ARRAY(
            SELECT asked.cause FROM asked JOIN tidegate.edge_table_lineages l
              ON l.device_id = d.id AND l.source_table = asked.source_table
            WHERE asked.source_id = d.source_id AND (l.known_schemas -> -1 ->> 1)::bigint = asked.id)
        || ARRAY(
            SELECT CASE WHEN %(condition_causes)s::jsonb ? (condition ->> 'kind')
                        THEN %(condition_causes)s::jsonb ->> (condition ->> 'kind')
                        ELSE 'device_fault' END
            FROM jsonb_array_elements(t.conditions) AS condition)
        || ARRAY(
            SELECT unnest(ARRAY[
                CASE WHEN l.holds ? 'identity' THEN 'duplicate_identity' END,
                CASE WHEN l.holds ? 'operator' THEN 'operator_paused' END,
                CASE WHEN l.gaps @> '[{"acknowledged_at": null}]' THEN 'data_gap' END,
                CASE WHEN l.holds ? 'materialization' THEN 'breaker_tripped'
                     WHEN l.materialization_last_error IS NOT NULL THEN 'mirror_failing'
                     WHEN l.mirror_wait_reason IS NOT NULL AND l.staged_batches > 0
                     THEN 'mirror_blocked' END]
                -- Nobody waits for the review of a table that the device has dropped.
                || CASE WHEN l.is_gone AND l.awaited_reviews <> '{}' THEN '{}' ELSE ARRAY[
                    CASE WHEN l.holds ? 'volume' THEN 'at_cap' END,
                    CASE WHEN l.staged_batches > 0 OR l.snapshot_requested AND NOT l.is_gone
                         THEN 'catching_up' END]
                    || ARRAY(SELECT CASE status WHEN 'queued' THEN 'in_review'
                                                WHEN 'rejected' THEN 'review_rejected' END
                             FROM tidegate.schema_reviews WHERE id = ANY (l.awaited_reviews)) END)
            FROM (
                SELECT holds, gaps, materialization_last_error, mirror_wait_reason, staged_batches,
                       awaited_reviews, snapshot_requested, coalesce(
                    t.tables @> jsonb_build_array(jsonb_build_object(
                        'source_table', source_table, 'capture_error', %(dropped)s::text))
                    OR t.lists_every_table AND chained AND last_batch_at <= t.reported_at
                       AND NOT t.tables || t.conditions
                           @> jsonb_build_array(jsonb_build_object('source_table', source_table)),
                    false) AS is_gone
                FROM tidegate.edge_table_lineages
                WHERE device_id = d.id
                  AND (status = 'paused' OR staged_batches > 0 OR snapshot_requested OR gaps <> '[]'
                       OR materialization_last_error IS NOT NULL)
                OFFSET 0) AS l)
        || ARRAY(
            SELECT unnest(ARRAY[
                CASE WHEN r.capture_error NOT IN ('', %(dropped)s)
                      AND NOT t.conditions @> jsonb_build_array(jsonb_build_object(
                          'source_table', r.source_table, 'detail', r.capture_error))
                      AND NOT jsonb_path_exists(t.conditions,
                          '$[*] ? (@.source_table == null && @.detail == $error)',
                          jsonb_build_object('error', r.capture_error))
                     THEN 'capture_broken' END,
                CASE WHEN r.gap ->> 'cause' <> %(state_lost)s AND coalesce(l.gaps, '[]') = '[]'
                      AND (r.buffered_rows > 0 OR r.capture_error IS DISTINCT FROM %(dropped)s)
                     THEN 'data_gap' END,
                -- A status can be a whole interval old, so what was accepted since is taken off.
                CASE WHEN r.snapshot IS NOT NULL OR r.buffered_rows > 0 AND (
                         l.last_batch_at IS NULL OR l.last_batch_at < t.reported_at
                         OR l.journal_epoch = lower(r.journal_epoch)
                            AND l.server_watermark < greatest(r.published_commit_seq,
                                greatest(0, r.published_commit_seq - %(window_rows)s)
                                + r.buffered_rows))
                     THEN 'catching_up' END])
            FROM jsonb_to_recordset(jsonb_path_query_array(t.tables, '$[*] ? (@.buffered_rows > 0
                     || @.capture_error != null || exists(@.gap.id) || exists(@.snapshot.rows_done))'))
                AS r (source_table text, journal_epoch text, published_commit_seq numeric,
                      buffered_rows numeric, capture_error text, gap jsonb, snapshot jsonb)
            LEFT JOIN LATERAL (
                SELECT * FROM tidegate.edge_table_lineages
                WHERE device_id = d.id AND source_table = r.source_table LIMIT 1) AS l ON true),
        NULL) AS causes
    FROM tidegate.devices d
    CROSS JOIN LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) AS c
    LEFT JOIN LATERAL (
        SELECT * FROM tidegate.device_statuses WHERE device_id = d.id LIMIT 1) AS t ON true
    LEFT JOIN LATERAL (
        SELECT kind FROM tidegate.standing_refusals
        WHERE source_id = d.source_id AND name = d.name LIMIT 1) AS u ON true
    WHERE (%(ids)s::bigint[] IS NULL OR d.id = ANY (%(ids)s::bigint[]))
      AND (%(deleted)s OR d.deleted_at IS NULL)
      AND (%(source)s::text IS NULL
           OR d.source_id = (SELECT id FROM tidegate.sources WHERE name = %(source)s))
      AND d.labels @> %(labels)s::jsonb
      AND (%(search)s::text IS NULL OR strpos(lower(d.name), lower(%(search)s)) > 0
           OR strpos(%(search)s, '/') > 0 AND strpos(lower(
               (SELECT name FROM tidegate.sources WHERE id = d.source_id) || '/' || d.name),
               lower(%(search)s)) > 0
           OR EXISTS (SELECT FROM jsonb_each_text(d.labels)
                      WHERE strpos(lower(value), lower(%(search)s)) > 0
                         OR lower(key || '=' || value) = lower(%(search)s)))
    OFFSET 0
), assessed AS (
    SELECT *, CASE WHEN last_seen_at IS NULL THEN 'never_seen'
                   WHEN is_offline AND revoked_at IS NULL AND NOT is_refused THEN 'offline'
                   WHEN causes <@ '{rotation_pending}' THEN 'ok'
                   WHEN causes <@ '{rotation_pending, catching_up}' THEN 'behind'
                   ELSE 'problem' END AS health
    FROM found
)

-- name: each
SELECT id, health, causes, least(backlog, 2::numeric ^ 53)::bigint AS backlog FROM assessed;

-- name: causes
SELECT name, causes FROM assessed WHERE causes <> '{}';

-- name: page
-- The count is there even when the page is past the end.
, matching AS (
    SELECT id, row_number() OVER (ORDER BY {order}, id) AS place FROM assessed
    WHERE (%(health)s::text[] IS NULL OR health = ANY (%(health)s::text[]))
      AND (%(cause)s::text IS NULL OR %(cause)s::text = ANY (causes))
      AND (%(agent_version)s::text IS NULL OR agent_version = %(agent_version)s)
      AND (%(seen_before)s::timestamptz IS NULL OR last_seen_at < %(seen_before)s)
      AND (%(seen_after)s::timestamptz IS NULL OR last_seen_at >= %(seen_after)s)
      AND (%(min_backlog)s::bigint IS NULL OR backlog >= %(min_backlog)s)
      AND (%(min_bytes)s::bigint IS NULL OR bytes >= %(min_bytes)s)
)
SELECT count(*), coalesce(array_agg(id ORDER BY place) FILTER (
    WHERE place > %(offset)s AND place - %(offset)s <= %(limit)s), '{}')
FROM matching;

-- name: groups
-- Devices that have the same health and causes.
SELECT source_id, health, causes, count(*) AS devices,
       (array_agg(name ORDER BY name))[:%(named)s] AS names
FROM assessed GROUP BY 1, 2, 3;
