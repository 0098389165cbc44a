-- Publications: tables that devices receive.
CREATE TABLE tidegate.publications (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source_id  integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    name       text NOT NULL,
    definition jsonb NOT NULL,
    -- The schemas that it may read or functions that it may call, and the relations that it was last found to read.
    schemas    text[] NOT NULL,
    relations  bigint[] NOT NULL DEFAULT '{}',
    -- Each reading that finds a change makes the next version. These describe the latest.
    version    bigint NOT NULL DEFAULT 0,
    shapes     jsonb NOT NULL DEFAULT '[]',
    row_counts jsonb NOT NULL DEFAULT '{}',
    -- Why the latest version is not released, and why the tables could not be read.
    waiting    text,
    error      text,
    -- The latest version has all that was committed before `checked_at`.
    checked_at timestamptz,
    due_at     timestamptz NOT NULL DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (source_id, name)
);

-- A row is in the versions from `since` to just before `until`. `key` and `body` are JSON arrays.
CREATE TABLE tidegate.published_rows (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    since          bigint NOT NULL,
    until          bigint,
    publication_id integer NOT NULL REFERENCES tidegate.publications ON DELETE CASCADE,
    target         text COLLATE "C" NOT NULL,
    -- The value of the filter's column, or empty in a table that has no filter.
    scope          text COLLATE "C" NOT NULL,
    key            text COLLATE "C" NOT NULL,
    body           text COLLATE "C" NOT NULL
);
CREATE INDEX ON tidegate.published_rows (publication_id, target, scope, since, id);
CREATE INDEX ON tidegate.published_rows (publication_id, target, scope, until, id)
    WHERE until IS NOT NULL;

CREATE TABLE tidegate.releases (
    publication_id integer NOT NULL REFERENCES tidegate.publications ON DELETE CASCADE,
    number         bigint NOT NULL,
    -- Random, since a restored database gives a number out again.
    id             text NOT NULL CHECK (length(id) = 12),
    version        bigint NOT NULL,
    shapes         jsonb NOT NULL,
    row_counts     jsonb NOT NULL,
    -- The ids of the devices that a canary is for. NULL is everybody.
    canaries       bigint[],
    state          text NOT NULL CHECK (state IN ('active', 'halted', 'forced', 'withdrawn')),
    created_by     text NOT NULL,
    created_at     timestamptz NOT NULL,
    PRIMARY KEY (publication_id, number),
    UNIQUE (publication_id, id)
);

-- The last report of each device whose agent receives.
CREATE TABLE tidegate.receivers (
    device_id  bigint PRIMARY KEY REFERENCES tidegate.devices ON DELETE CASCADE,
    report_id  text NOT NULL,
    tables     text[] NOT NULL,
    holdings   jsonb NOT NULL,
    max_bytes  integer NOT NULL,
    error      text,
    -- Whether it has been sent something since, which it will answer with a report.
    is_offered boolean NOT NULL DEFAULT false
);

-- Where each device stands with each publication. An edition is a release's id, and a digest of the
-- labels that choose the device's rows from it. In `scopes`, the key `name` is the device's name.
CREATE VIEW tidegate.deliveries AS
SELECT p.source_id, p.id AS publication_id, p.name AS publication, d.id AS device_id,
       d.name AS device, d.labels, wanted.number AS wanted_release, share.edition, share.scopes,
       (SELECT number FROM tidegate.releases
        WHERE publication_id = p.id AND id = left(held.applied, 12)) AS applied_release,
       r.device_id IS NOT NULL AND refused.names IS NULL AS can_receive,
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
           AND held.error IS NOT NULL, false) AS refuses_release
FROM tidegate.publications p
JOIN tidegate.devices d
    ON d.source_id = p.source_id AND d.deleted_at IS NULL AND d.revoked_at IS NULL
LEFT JOIN LATERAL (SELECT * FROM tidegate.receivers WHERE device_id = d.id LIMIT 1) AS r ON true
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
    WHERE lower(name COLLATE "C") <> ALL (r.tables)) AS refused
CROSS JOIN LATERAL (
    SELECT CASE WHEN r.device_id IS NULL THEN (
                    SELECT 'unable to receive: its agent has no receive_tables, or is too old'
                    FROM tidegate.device_contacts WHERE device_id = d.id AND last_seen_at IS NOT NULL)
                WHEN refused.names IS NOT NULL
                THEN 'unable to receive: its receive_tables lacks ' || refused.names
                WHEN r.error IS NOT NULL THEN r.error
                WHEN held.copy = share.edition AND held.fetching IS NULL THEN held.error
           END AS error OFFSET 0) AS fault;

-- A published table's trigger. It only cuts delay, since every publication is also read in turn.
CREATE FUNCTION tidegate.wake_publisher() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.pg_notify('tidegate_publications', 'relation ' || TG_RELID::text);
    RETURN NULL;
END
$$;

-- The views `_corrections` and `_publications` join the others, for whoever may read `_devices`.
CREATE OR REPLACE FUNCTION tidegate.create_views(source_name text) RETURNS void
LANGUAGE plpgsql AS $function$
DECLARE
    source tidegate.sources;
    wanted record;
    chosen text;
    made text[] := '{}';
BEGIN
    SELECT * INTO STRICT source FROM tidegate.sources WHERE name = source_name;
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = source_name) THEN
        EXECUTE format('CREATE SCHEMA %I', source_name);
    END IF;
    FOR wanted IN SELECT * FROM (VALUES
        ('_devices', $$
            SELECT d.name COLLATE "C" AS _device, d.labels, c.last_seen_at, c.is_offline,
                   c.agent_version, d.created_at, d.revoked_at,
                   (SELECT jsonb_path_query_first(conditions, '$[*] ? (@.source_table == null)')
                           ->> 'kind'
                    FROM tidegate.device_statuses WHERE device_id = d.id) AS device_fault,
                   (SELECT complete_through FROM tidegate.device_completeness
                    WHERE device_id = d.id), c.last_seen_at IS NULL AS never_seen
            FROM tidegate.devices d,
                 LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) c
            WHERE d.source_id = %1$s AND d.deleted_at IS NULL AND (%2$s
               OR d.name IN (SELECT device FROM tidegate.readable_devices WHERE source_id = %1$s)) $$),
        ('_tables', $$
            SELECT d.name COLLATE "C" AS _device, l.source_table,
                   l.mirror_tables[cardinality(l.mirror_tables)] AS mirror_table,
                   c.last_seen_at, c.is_offline, l.last_batch_at, l.staged_rows,
                   (SELECT staged_at FROM tidegate.staged_batches WHERE lineage_id = l.id
                    ORDER BY id LIMIT 1) AS oldest_staged_at,
                   (said.report ->> 'buffered_rows')::bigint AS buffered_rows,
                   ARRAY(SELECT jsonb_object_keys(l.holds) ORDER BY 1) AS holds,
                   jsonb_array_length(
                       jsonb_path_query_array(l.gaps, '$[*] ? (@.acknowledged_at == null)'))
                       AS open_gaps,
                   l.gaps, coalesce(said.report ->> 'capture_error', said.condition) AS device_fault,
                   l.generation, l.complete_through,
                   coalesce(l.split ->> 'by', CASE
                       WHEN said.report ->> 'capture_error'
                            <> 'the table was dropped or renamed on the device' THEN 'fault'
                       WHEN l.in_first_sync THEN 'first_sync' END) AS split_by
            FROM tidegate.devices d
            CROSS JOIN LATERAL (
                SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) c
            JOIN tidegate.edge_table_lineages l ON l.device_id = d.id
            LEFT JOIN LATERAL (
                SELECT jsonb_path_query_first(tables, '$[*] ? (@.source_table == $name)', named)
                           AS report,
                       jsonb_path_query_first(conditions,
                           '$[*] ? (@.source_table == $name || @.source_table == null)', named)
                           ->> 'kind' AS condition
                FROM tidegate.device_statuses, jsonb_build_object('name', l.source_table) AS named
                WHERE device_id = d.id) AS said ON true
            WHERE d.source_id = %1$s AND d.deleted_at IS NULL AND (%2$s
               OR d.name IN (SELECT device FROM tidegate.readable_devices WHERE source_id = %1$s)
              AND (l.source_table NOT IN (SELECT source_table FROM tidegate.secured_mirrors
                                          WHERE source_id = %1$s)
                OR (l.source_table, d.name) IN (SELECT source_table, device
                                                FROM tidegate.readable_devices
                                                WHERE source_id = %1$s))) $$),
        ('_source', $$
            SELECT CASE WHEN count(complete_through) = count(last_seen_at)
                        THEN min(complete_through) END AS complete_through,
                   (SELECT through FROM tidegate.settled) AS settled_through,
                   count(*) AS devices, count(*) - count(last_seen_at) AS never_seen,
                   count(last_seen_at) - count(complete_through) AS unproven
            FROM (
                SELECT (SELECT last_seen_at FROM tidegate.device_contacts WHERE device_id = d.id),
                       (SELECT complete_through FROM tidegate.device_completeness
                        WHERE device_id = d.id)
                FROM tidegate.devices d
                WHERE d.source_id = %1$s AND d.deleted_at IS NULL AND (%2$s OR d.name IN (
                    SELECT device FROM tidegate.readable_devices WHERE source_id = %1$s))
                OFFSET 0) AS devices $$),
        -- Row security may hide a device, or the device has gone. Its reader is told of all.
        ('_corrections', $$
            SELECT mirror_table, CASE WHEN %2$s THEN device END COLLATE "C" AS _device,
                   mirrored_through, reason, corrected_at
            FROM tidegate.corrections WHERE source_id = %1$s $$),
        ('_publications', $$
            SELECT device COLLATE "C" AS _device, publication, wanted_release, applied_release,
                   state, error, can_receive, drifts
            FROM tidegate.deliveries
            WHERE source_id = %1$s AND (%2$s
               OR device IN (SELECT device FROM tidegate.readable_devices WHERE source_id = %1$s)) $$)
        ) AS views (name, query)
    LOOP
        chosen := wanted.name;
        WHILE EXISTS (SELECT FROM tidegate.mirror_tables
                      WHERE source_id = source.id AND name = chosen)
           OR chosen <> ALL (source.views)
          AND to_regclass(format('%I.%I', source_name, chosen)) IS NOT NULL
        LOOP
            chosen := '_tidegate' || chosen;
        END LOOP;
        EXECUTE format('CREATE OR REPLACE VIEW %I.%I WITH (security_barrier) AS %s',
                       source_name, chosen, format(wanted.query, source.id, format($$
            NOT EXISTS (SELECT FROM tidegate.secured_mirrors WHERE source_id = %s)
            OR (SELECT tidegate.is_read_by_policy(tidegate.relation(%L, %L))) $$,
            source.id, source_name, chosen)));
        made := made || chosen;
    END LOOP;
    UPDATE tidegate.sources SET views = made WHERE id = source.id;
END
$function$;

DO $$
DECLARE
    source text;
    made text;
    reader text;
BEGIN
    FOR source IN SELECT name FROM tidegate.sources WHERE deleted_at IS NULL ORDER BY id LOOP
        BEGIN
            PERFORM tidegate.create_views(source);
            FOR made, reader IN
                SELECT DISTINCT added,
                       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                FROM tidegate.sources s, pg_class c, aclexplode(c.relacl), unnest(s.views[4:]) added
                WHERE s.name = source AND c.oid = tidegate.relation(s.name, s.views[1])
                  AND privilege_type = 'SELECT' AND grantee <> c.relowner
            LOOP
                EXECUTE format('GRANT SELECT ON %I.%I TO %s', source, made, reader);
            END LOOP;
        EXCEPTION WHEN insufficient_privilege OR duplicate_object OR invalid_table_definition THEN
            RAISE WARNING 'the source % has no views of corrections and publications: %', source, SQLERRM;
        END;
    END LOOP;
END
$$;
