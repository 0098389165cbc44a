-- Console sessions, secrets that a publication cannot use, and row security beside the mirrors.

---------------------------------------------------------------------------------------------------
-- Console sessions

-- The tokens that were made for a sign-in link. Signing out revokes such a token.
CREATE TABLE tidegate.console_links (
    token_id bigint PRIMARY KEY REFERENCES tidegate.api_tokens ON DELETE CASCADE
);

CREATE TABLE tidegate.console_sessions (
    secret_hash bytea PRIMARY KEY,
    token_id    bigint NOT NULL REFERENCES tidegate.api_tokens ON DELETE CASCADE,
    -- A session counts only in the incarnation of the database that it began in, so that no restore
    -- or failover undoes a sign-out.
    incarnation text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now()
);

---------------------------------------------------------------------------------------------------
-- Sealed secrets
--
-- Whoever knows an MQTT client id can end its session, and a device's username is its client id.
-- Tidegate must read both back, so it stores them encrypted. The key is the value of two sequences:
-- a dump and a standby have those, and a publication of tables does not.

CREATE SEQUENCE tidegate.sealing_key_1;
CREATE SEQUENCE tidegate.sealing_key_2;
SELECT setval(part, 1 + ('x' || encode(sha256(uuid_send(gen_random_uuid())), 'hex'))::bit(62)::bigint)
FROM unnest('{tidegate.sealing_key_1, tidegate.sealing_key_2}'::regclass[]) AS part;

-- NULL if the sequences were copied without their values.
CREATE FUNCTION tidegate.sealing_key() RETURNS bytea LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT int8send(a.last_value) || int8send(b.last_value)
            FROM tidegate.sealing_key_1 a, tidegate.sealing_key_2 b WHERE a.is_called AND b.is_called);
END
$$;

-- Half of a SHA-512 cannot be extended, so this is a keyed hash with no need of HMAC.
CREATE FUNCTION tidegate.keyed_hash(key bytea, data bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN substr(sha512(key || data), 1, 32);

-- XORs the last 32 bytes, which hold all that is random in a client id. Twice gives the data back.
CREATE FUNCTION tidegate.mask(data bytea, pad bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN substr(varbit_send(('x' || encode(data, 'hex'))::varbit
                          # ('x' || lpad(encode(pad, 'hex'), 2 * length(data), '0'))::varbit), 5);

-- The SIV construction: a keyed hash of the text authenticates it, and is the nonce of its pad.
CREATE FUNCTION tidegate.seal(plain text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    key bytea := tidegate.sealing_key();
    data bytea := convert_to(plain, 'UTF8');
    tag bytea := substr(tidegate.keyed_hash(key, 't' || data), 1, 16);
BEGIN
    IF starts_with(plain, 'sealed:') THEN
        RETURN plain;
    ELSIF tag IS NULL THEN
        RAISE 'the sequences tidegate.sealing_key_1 and sealing_key_2 have no values';
    END IF;
    data := tidegate.mask(data, tidegate.keyed_hash(key, 'p' || tag));
    RETURN 'sealed:' || encode(tag || data, 'hex');
END
$$;

CREATE FUNCTION tidegate.unseal(sealed text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    key bytea := tidegate.sealing_key();
    stored bytea := decode(substr(sealed, 8), 'hex');
    tag bytea := substr(stored, 1, 16);
    data bytea := tidegate.mask(substr(stored, 17), tidegate.keyed_hash(key, 'p' || tag));
BEGIN
    IF tag IS DISTINCT FROM substr(tidegate.keyed_hash(key, 't' || data), 1, 16) THEN
        RAISE 'client ids were sealed with another key: give the sequences tidegate.sealing_key_1 '
              'and sealing_key_2 the values that they have in the database that this is a copy of';
    END IF;
    RETURN convert_from(data, 'UTF8');
END
$$;

CREATE FUNCTION tidegate.seal_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'sources' THEN
        NEW.client_id := tidegate.seal(NEW.client_id);
    ELSE
        NEW.username := tidegate.seal(NEW.username);
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER seal BEFORE INSERT OR UPDATE OF client_id ON tidegate.sources
    FOR EACH ROW EXECUTE FUNCTION tidegate.seal_row();
CREATE TRIGGER seal BEFORE INSERT OR UPDATE OF username ON tidegate.devices
    FOR EACH ROW WHEN (NEW.username IS NOT NULL) EXECUTE FUNCTION tidegate.seal_row();

UPDATE tidegate.sources SET client_id = client_id;
-- HMAC takes the SHA-256 of a long key for the key itself, so that digest gave the password.
UPDATE tidegate.devices SET username = username, enrolment_key_hash = sha256(enrolment_key_hash)
WHERE username IS NOT NULL OR enrolment_key_hash IS NOT NULL;

---------------------------------------------------------------------------------------------------
-- Row security
--
-- A mirror's *followers* are its history table and its partitions. Postgres gives them none of the
-- mirror's policies, and only a superuser can be told when those change. So a follower always has
-- row security, with copies of the policies and a *guard*. The guard is a restrictive policy that
-- checks, once for each query, that the copies are current. While they are not, it puts each row to
-- the mirror's own policies. The copies are only there for speed.
--
-- Readers run these functions with their own rights, and cannot look up a name in this schema. So
-- the functions that call others have SQL bodies, which are bound when they are created.

CREATE FUNCTION tidegate.relation(schema_name name, table_name name) RETURNS oid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = schema_name AND c.relname = table_name);

-- The columns of its own table that a policy reads. `*` stands for the row as a whole.
CREATE FUNCTION tidegate.policy_columns(policy oid) RETURNS name[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(
    SELECT attname FROM pg_policy p
    JOIN pg_depend ON classid = 'pg_policy'::regclass AND objid = p.oid AND refobjid = polrelid
    JOIN pg_attribute ON attrelid = polrelid AND attnum = refobjsubid WHERE p.oid = policy
    UNION
    SELECT '*' FROM pg_policy
    WHERE oid = policy AND concat(polqual, polwithcheck) LIKE '%:varattno 0 %'
    ORDER BY 1);

CREATE FUNCTION tidegate.has_own_policies(follower oid) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (SELECT FROM pg_policy WHERE polrelid = follower AND polpermissive
                                       AND NOT starts_with(polname, 'tidegate: '));

-- A digest of all that a follower's copies are made from. NULL if the mirror is gone.
CREATE FUNCTION tidegate.security_digest(mirror oid, follower oid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (
    SELECT left(encode(sha256(textsend(concat(
        relrowsecurity, relrowsecurity AND relforcerowsecurity, tidegate.has_own_policies(follower), (
            SELECT string_agg(concat_ws(' ', polname, polcmd, polpermissive, polroles, polqual, '/',
                polwithcheck, ARRAY(
                    SELECT concat(wanted, attnum) FROM unnest(tidegate.policy_columns(oid)) AS wanted
                    LEFT JOIN pg_attribute ON attrelid = follower AND attname = wanted ORDER BY 1)),
                ',' ORDER BY polname)
            FROM pg_policy WHERE polrelid = mirror AND relrowsecurity)))), 'hex'), 32)
    FROM pg_class WHERE oid = mirror);

-- The condition on which the current user may read a row of the mirror. NULL if it is gone.
CREATE FUNCTION tidegate.read_condition(mirror oid) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
RETURN CASE WHEN NOT row_security_active(mirror) THEN 'true' ELSE (
    SELECT format('(%s) AND %s',
                  coalesce(string_agg(condition, ' OR ') FILTER (WHERE polpermissive), 'false'),
                  coalesce(string_agg(condition, ' AND ') FILTER (WHERE NOT polpermissive), 'true'))
    FROM pg_policy, format('(%s)', pg_get_expr(polqual, polrelid)) AS condition
    WHERE polrelid = mirror AND polcmd IN ('r', '*') AND polqual IS NOT NULL
      AND EXISTS (SELECT FROM unnest(polroles) AS role WHERE role = 0 OR pg_has_role(role, 'USAGE'))
) END;

-- Those of a JSON array of rows that meet such a condition, by their devices.
CREATE FUNCTION tidegate.devices_meeting(mirror oid, condition text, candidates jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    devices text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(_device) FROM jsonb_populate_recordset(NULL::%s, $1) AS %I WHERE %s',
        mirror::regclass, (SELECT relname FROM pg_class WHERE oid = mirror), condition)
    INTO devices USING candidates;
    RETURN devices;
END
$$;

-- Putting rows to the mirror's policies one by one is slow, and the query's lock keeps the copies
-- from being renewed. So a query on stale copies has a few seconds.
CREATE FUNCTION tidegate.has_time_left() RETURNS boolean
LANGUAGE plpgsql PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF clock_timestamp() > statement_timestamp() + interval '5 s' THEN
        RAISE 'the row security of the mirror has changed, and no worker has copied it yet: try again'
            USING ERRCODE = 'serialization_failure';
    END IF;
    RETURN true;
END
$$;

-- The devices of which the current user can read a row in the mirror.
CREATE FUNCTION tidegate.devices_with_rows(mirror oid) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    devices pg_catalog.text[];
BEGIN
    EXECUTE pg_catalog.format(
        'SELECT ARRAY(SELECT DISTINCT _device FROM %s)', mirror::pg_catalog.regclass) INTO devices;
    RETURN devices;
END
$$;

-- Whether the policies for readers depend on nothing of a row but its device, and need no schema
-- and no search path that the current user lacks in `devices_meeting`.
CREATE FUNCTION tidegate.goes_by_device(mirror oid) RETURNS boolean LANGUAGE sql STABLE
RETURN NOT EXISTS (
    SELECT FROM pg_policy p WHERE polrelid = mirror AND polcmd IN ('r', '*') AND (
        NOT tidegate.policy_columns(p.oid) <@ '{_device}' OR EXISTS (
            SELECT FROM pg_depend
            LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (refclassid, refobjid)
            LEFT JOIN pg_proc f ON (f.tableoid, f.oid) = (refclassid, refobjid)
                AND (prosqlbody IS NOT NULL OR proconfig::text LIKE '%search_path=%')
            WHERE classid = 'pg_policy'::regclass AND objid = p.oid
              AND has_schema_privilege(coalesce(relnamespace, pronamespace), 'USAGE') IS NOT TRUE)));

-- Whether a policy on one of its owner's tables reads the view, directly or through other views.
CREATE FUNCTION tidegate.is_read_by_policy(view_id oid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    WITH RECURSIVE readers (relation) AS (
        SELECT view_id
        UNION
        SELECT ev_class FROM readers JOIN pg_depend ON refobjid = relation
        JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
        WHERE refclassid = 'pg_class'::regclass)
    SELECT FROM readers JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = relation
    JOIN pg_policy p ON classid = 'pg_policy'::regclass AND p.oid = objid
    JOIN pg_class c ON c.oid = polrelid
    WHERE c.relowner = (SELECT relowner FROM pg_class WHERE oid = view_id));

GRANT EXECUTE ON FUNCTION tidegate.relation, tidegate.policy_columns, tidegate.has_own_policies,
    tidegate.security_digest, tidegate.read_condition, tidegate.devices_meeting,
    tidegate.has_time_left, tidegate.devices_with_rows, tidegate.goes_by_device,
    tidegate.is_read_by_policy TO PUBLIC;

CREATE VIEW tidegate.mirror_relations AS
SELECT m.source_id, s.name AS source, m.name, m.source_table, c.oid AS mirror,
       -- A name that has since become a mirror's is no longer the history table's.
       (SELECT oid FROM pg_class WHERE relnamespace = n.oid AND relname = m.history_table::name
        AND NOT EXISTS (SELECT FROM tidegate.mirror_tables
                        WHERE source_id = m.source_id AND name = m.history_table)) AS history
FROM tidegate.mirror_tables m JOIN tidegate.sources s ON s.id = m.source_id
JOIN pg_namespace n ON n.nspname = s.name::name
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = m.name::name;

-- The followers whose copies are not current. The guard's comment is the digest that they have.
CREATE VIEW tidegate.stale_followers AS
SELECT m.source, m.name, m.mirror, c.oid AS follower
FROM tidegate.mirror_relations m
CROSS JOIN LATERAL (
    SELECT m.history UNION ALL SELECT inhrelid FROM pg_inherits WHERE inhparent = m.mirror
) AS found (follower)
JOIN pg_class c ON c.oid = found.follower
JOIN pg_class origin ON origin.oid = m.mirror
WHERE c.relkind IN ('r', 'p') AND pg_has_role(c.relowner, 'USAGE') AND CASE
    WHEN NOT c.relrowsecurity THEN true
    -- Most mirrors have no row security, and that needs no digest.
    WHEN NOT origin.relrowsecurity AND '{"tidegate: guard", "tidegate: open"}' = ARRAY(
        SELECT polname FROM pg_policy WHERE polrelid = c.oid ORDER BY 1) THEN false
    ELSE tidegate.security_digest(m.mirror, c.oid) IS DISTINCT FROM (
        SELECT obj_description(oid, 'pg_policy') FROM pg_policy
        WHERE polrelid = c.oid AND polname = 'tidegate: guard') END;

-- Copies a table's policies, and raises if one cannot be copied. `unusable` names the target's
-- columns that do not mean what the origin's do. Policies whose names lack `old_prefix` are left out.
CREATE FUNCTION tidegate.copy_policies(
    origin regclass, target regclass, old_prefix text, new_prefix text, unusable name[]
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    policy record;
    head text;
    wrapper text;
BEGIN
    FOR policy IN
        SELECT *, tidegate.policy_columns(oid) AS columns, pg_get_expr(polqual, polrelid) AS qual,
               pg_get_expr(polwithcheck, polrelid) AS with_check
        FROM pg_policy WHERE polrelid = origin AND starts_with(polname, old_prefix)
    LOOP
        IF policy.columns && (unusable || '{*}') OR NOT policy.columns <@ ARRAY(
            SELECT attname FROM pg_attribute WHERE attrelid = target)
        THEN
            RAISE 'the policy % reads what % does not have', policy.polname, target;
        END IF;
        head := format('CREATE POLICY %I ON %s AS %s FOR %s TO %s',
            new_prefix || substr(policy.polname, length(old_prefix) + 1), target,
            CASE WHEN policy.polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
            '{"r": "SELECT", "a": "INSERT", "w": "UPDATE", "d": "DELETE", "*": "ALL"}'::jsonb
                ->> policy.polcmd::text,
            (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ')
             FROM unnest(policy.polroles) AS role));
        -- A subquery names the origin's columns by the origin's name, so they get that name here.
        wrapper := CASE WHEN concat(policy.polqual, policy.polwithcheck) !~ ':varlevelsup [1-9]'
                        THEN '%2$s' ELSE '(SELECT %2$s FROM (SELECT %1$s) AS %3$I)' END;
        EXECUTE head || (
            SELECT coalesce(string_agg(format(' %s (%s)', clause, format(wrapper,
                (SELECT string_agg(format('%s.%I', target, name), ', ')
                 FROM unnest(policy.columns) AS name),
                condition, (SELECT relname FROM pg_class WHERE oid = origin))), ''), '')
            FROM (VALUES ('USING', policy.qual), ('WITH CHECK', policy.with_check))
                AS clauses (clause, condition)
            WHERE condition IS NOT NULL);
    END LOOP;
END
$$;

-- Gives a follower current copies and a guard. One on which the user has policies of their own
-- keeps those, and gets only the guard, so that it shows no more than either allows.
CREATE FUNCTION tidegate.follow_row_security(mirror regclass, follower regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $function$
DECLARE
    origin pg_class;
    target pg_class;
    unusable name[] := '{}';
    policy name;
    is_copied boolean := false;
    by_name text;
    digest text;
BEGIN
    EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', mirror);
    EXECUTE format('LOCK TABLE ONLY %s', follower);
    SELECT * INTO STRICT origin FROM pg_class WHERE oid = mirror;
    SELECT * INTO STRICT target FROM pg_class WHERE oid = follower;
    IF target.relrowsecurity AND NOT EXISTS (
        SELECT FROM pg_policy WHERE polrelid = follower
                                AND (polpermissive OR starts_with(polname, 'tidegate: ')))
    THEN  -- The user has closed it to all, and it stays so.
        EXECUTE format('CREATE POLICY closed ON %s USING (false)', follower);
    END IF;
    FOR policy IN
        SELECT polname FROM pg_policy WHERE polrelid = follower AND starts_with(polname, 'tidegate: ')
    LOOP
        EXECUTE format('DROP POLICY %I ON %s', policy, follower);
    END LOOP;
    IF NOT target.relispartition THEN
        unusable := '{_op, _reason, _recorded_at, _history_id}';
    END IF;
    digest := tidegate.security_digest(mirror, follower);

    IF tidegate.has_own_policies(follower) THEN
        NULL;
    ELSIF NOT origin.relrowsecurity THEN
        EXECUTE format('CREATE POLICY "tidegate: open" ON %s USING (true)', follower);
        is_copied := true;
    ELSE
        BEGIN
            PERFORM tidegate.copy_policies(mirror, follower, '', 'tidegate: copy of ', unusable);
            is_copied := true;
        EXCEPTION WHEN raise_exception OR syntax_error_or_access_rule_violation THEN
            EXECUTE format('CREATE POLICY "tidegate: left to the guard" ON %s USING (true)', follower);
        END;
    END IF;

    -- By name, so that the guard does not keep the mirror from being dropped or swapped.
    by_name := format('tidegate.relation(%L, %L)',
                      (SELECT nspname FROM pg_namespace WHERE oid = origin.relnamespace), origin.relname);
    EXECUTE format($$
        CREATE POLICY "tidegate: guard" ON %1$s AS RESTRICTIVE USING (
            (SELECT %2$s)
            OR %7$s tidegate.devices_meeting((SELECT %3$s), (SELECT tidegate.read_condition(%3$s)),
                   jsonb_build_array(to_jsonb(%1$s.*) - %4$L::text[])) IS NOT NULL);
        COMMENT ON POLICY "tidegate: guard" ON %1$s IS %5$L;
        ALTER TABLE ONLY %1$s ENABLE ROW LEVEL SECURITY, %6$s FORCE ROW LEVEL SECURITY $$,
        follower,
        CASE WHEN is_copied
             THEN format('coalesce(tidegate.security_digest(%s, %L::regclass) = %L, true)',
                         by_name, follower, digest)
             ELSE format('tidegate.read_condition(%s) = %L', by_name, 'true') END,
        by_name, unusable, digest,
        CASE WHEN origin.relrowsecurity AND origin.relforcerowsecurity
               OR target.relforcerowsecurity AND tidegate.has_own_policies(follower)
             THEN '' ELSE 'NO' END,
        CASE WHEN is_copied THEN 'tidegate.has_time_left() AND' END);
END
$function$;

-- Gives a new mirror the row security of the one that it takes over from, or of that one's history
-- table. If a policy cannot be copied, the new mirror is closed to all until the user writes one.
CREATE FUNCTION tidegate.inherit_row_security(origin regclass, is_history boolean, mirror regclass)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT relrowsecurity FROM pg_class WHERE oid = origin)
       OR EXISTS (SELECT FROM pg_policy WHERE polrelid = origin AND polname = 'tidegate: open')
    THEN
        RETURN;
    END IF;
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, %s FORCE ROW LEVEL SECURITY', mirror,
        (SELECT CASE WHEN NOT relforcerowsecurity THEN 'NO' END FROM pg_class WHERE oid = origin));
    BEGIN
        PERFORM tidegate.copy_policies(
            origin, mirror, CASE WHEN is_history THEN 'tidegate: copy of ' ELSE '' END, '', '{}');
    EXCEPTION WHEN raise_exception OR syntax_error_or_access_rule_violation THEN
        EXECUTE format('CREATE POLICY "policies could not be copied" ON %s USING (false)', mirror);
    END;
END
$$;

SELECT tidegate.follow_row_security(mirror, follower) FROM tidegate.stale_followers;

-- The mirrors whose row security applies to the current user.
CREATE VIEW tidegate.secured_mirrors AS
SELECT * FROM tidegate.mirror_relations WHERE row_security_active(mirror);

-- The devices whose rows each mirror shows to the current user. Where there are no policies, or they
-- go by the device alone, no row is read: otherwise it takes a scan of the mirror.
CREATE VIEW tidegate.readable_devices AS
SELECT m.source_id, m.source_table, readable.device
FROM tidegate.secured_mirrors m, LATERAL unnest((
    SELECT CASE WHEN NOT has_column_privilege(m.mirror, '_device', 'SELECT') THEN NULL
                WHEN tidegate.goes_by_device(m.mirror) THEN tidegate.devices_meeting(
                    m.mirror, tidegate.read_condition(m.mirror),
                    jsonb_agg(jsonb_build_object('_device', d.name)))
                ELSE tidegate.devices_with_rows(m.mirror) END
    FROM tidegate.devices d WHERE d.source_id = m.source_id)) AS readable (device)
UNION ALL
SELECT m.source_id, m.source_table, d.name
FROM tidegate.mirror_relations m JOIN tidegate.devices d USING (source_id)
JOIN tidegate.edge_table_lineages l ON l.device_id = d.id AND m.name = ANY (l.mirror_tables)
WHERE NOT row_security_active(m.mirror) AND has_table_privilege(m.mirror, 'SELECT');

-- `_devices` gains `device_fault`, and each view now shows a reader only the devices that the
-- mirrors' row security does. A view that a policy reads stays whole, since that policy would
-- otherwise depend on itself.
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
                    FROM tidegate.device_statuses WHERE device_id = d.id) AS device_fault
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
                   l.generation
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
                                                WHERE source_id = %1$s))) $$)) AS views (name, query)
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
BEGIN
    FOR source IN SELECT name FROM tidegate.sources WHERE deleted_at IS NULL ORDER BY id LOOP
        BEGIN
            PERFORM tidegate.create_views(source);
        EXCEPTION WHEN insufficient_privilege OR duplicate_object OR invalid_table_definition THEN
            RAISE WARNING 'the source % has views that do not follow row security: %', source, SQLERRM;
        END;
    END LOOP;
END
$$;
