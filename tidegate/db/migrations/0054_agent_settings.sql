-- The settings that an agent last said are in force. NULL if it takes none from the cloud.
ALTER TABLE tidegate.device_statuses ADD settings jsonb;

-- The built-in publications `_settings` and `_left_out` go to every agent that takes settings.
CREATE OR REPLACE VIEW tidegate.deliveries AS
SELECT p.source_id, p.id AS publication_id, p.name AS publication, d.id AS device_id,
       d.name AS device, d.labels, wanted.number AS wanted_release, share.edition, share.scopes,
       (SELECT number FROM tidegate.releases
        WHERE publication_id = p.id AND id = left(held.applied, 12)) AS applied_release,
       able.can_receive,
       CASE WHEN fault.error IS NOT NULL THEN 'failed'
            WHEN held.fetching IS NOT NULL THEN 'downloading'
            WHEN (held.copy = share.edition) IS NOT TRUE THEN 'pending'
            WHEN held.applied IS DISTINCT FROM held.copy THEN 'downloading'
            WHEN held.drifted THEN 'drifted' ELSE 'applied' END AS state,
       coalesce(fault.error, held.note) AS error, coalesce(held.drifts, 0) AS drifts,
       -- Whether it has yet to fetch the wanted edition, and whether writing that one failed.
       wanted.id IS NOT NULL AND (held.fetching IS NOT NULL
           OR held.copy IS DISTINCT FROM share.edition) AS lacks_rows,
       coalesce(held.copy = share.edition AND held.applied IS DISTINCT FROM held.copy
           AND held.error IS NOT NULL, false) AS refuses_release,
       kind.is_built_in, CASE p.name WHEN '_settings' THEN said.settings END AS settings,
       -- A spent budget stops all downloads but those of settings.
       able.can_receive AND CASE WHEN kind.is_built_in THEN r.error IS NULL
                                 ELSE r.max_bytes > 0 END AS may_fetch
FROM tidegate.publications p
JOIN tidegate.devices d
    ON d.source_id = p.source_id AND d.deleted_at IS NULL AND d.revoked_at IS NULL
LEFT JOIN LATERAL (SELECT * FROM tidegate.receivers WHERE device_id = d.id LIMIT 1) AS r ON true
CROSS JOIN LATERAL (SELECT p.name IN ('_settings', '_left_out')) AS kind (is_built_in)
LEFT JOIN LATERAL (
    SELECT settings FROM tidegate.device_statuses WHERE device_id = d.id AND kind.is_built_in LIMIT 1)
    AS said ON true
LEFT JOIN LATERAL jsonb_to_record(r.holdings -> p.name) AS held (
    copy text, fetching text, applied text, error text, note text, drifted boolean, drifts bigint)
    ON true
LEFT JOIN LATERAL (
    SELECT * FROM tidegate.releases
    WHERE publication_id = p.id AND state <> 'withdrawn'
      AND (canaries IS NULL OR d.id = ANY (canaries))
      AND (state <> 'halted' OR id = left(held.copy, 12) AND held.fetching IS NULL)
    ORDER BY number DESC LIMIT 1) AS wanted ON true
CROSS JOIN LATERAL (
    SELECT scopes, wanted.id || left(encode(sha256(convert_to(scopes::text, 'UTF8')), 'hex'), 10)
           AS edition
    FROM (SELECT coalesce(jsonb_object_agg(label, CASE label WHEN 'name' THEN d.name
                                                             ELSE d.labels ->> label END), '{}')
          FROM jsonb_to_recordset(wanted.shapes) AS shape (label text)
          WHERE label IS NOT NULL) AS found (scopes)) AS share
CROSS JOIN LATERAL (
    SELECT string_agg(name, ', ') AS names
    FROM jsonb_to_recordset(coalesce(wanted.shapes, p.shapes)) AS shape (name text)
    WHERE lower(name COLLATE "C") <> ALL (r.tables) AND NOT kind.is_built_in) AS refused
CROSS JOIN LATERAL (
    SELECT CASE WHEN kind.is_built_in THEN said.settings IS NOT NULL
                ELSE r.device_id IS NOT NULL AND refused.names IS NULL END) AS able (can_receive)
CROSS JOIN LATERAL (
    SELECT CASE WHEN NOT able.can_receive AND refused.names IS NULL THEN (
                    SELECT CASE WHEN kind.is_built_in
                                THEN 'unable to receive: its agent is too old to take settings'
                                ELSE 'unable to receive: its agent has no receive_tables, or is too old'
                           END
                    FROM tidegate.device_contacts WHERE device_id = d.id AND last_seen_at IS NOT NULL)
                WHEN refused.names IS NOT NULL
                THEN 'unable to receive: its receive_tables lacks ' || refused.names
                WHEN r.error IS NOT NULL THEN r.error
                WHEN held.copy = share.edition AND held.fetching IS NULL THEN held.error
           END AS error OFFSET 0) AS fault;

INSERT INTO tidegate.publications (source_id, name, definition, schemas)
SELECT id, '_left_out', '{"tables": []}', '{}' FROM tidegate.sources s
WHERE deleted_at IS NULL AND EXISTS (
    SELECT FROM tidegate.schema_reviews WHERE source_id = s.id AND mapping -> 'ignored' <> '[]')
ON CONFLICT DO NOTHING;
