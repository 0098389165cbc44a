-- name: views
-- The views that read some tables, directly or through others, each after all those that it reads.
WITH RECURSIVE reads AS NOT MATERIALIZED (
    SELECT r.ev_class AS reader, r.oid AS rule, d.refobjid AS relation,
           array_agg(d.refobjsubid) AS attnums
    FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class
    WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass
      AND d.refobjid <> r.ev_class AND c.relkind IN ('v', 'm')
    GROUP BY 1, 2, 3
), direct AS MATERIALIZED (
    -- Postgres records no column for a reference to a whole row, such as `to_json(t)`.
    SELECT reads.*, strpos(ev_action::text, ':varattno 0 ') > 0 AS whole_row
    FROM reads JOIN pg_rewrite r ON r.oid = reads.rule
    WHERE relation = ANY (ARRAY(SELECT to_regclass(unnest(%s::text[]))::oid))
), found (reader, columns, depth) AS (
    SELECT reader, ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = relation
                         AND attnum > 0 AND NOT attisdropped AND (whole_row OR attnum = ANY (attnums))), 1
    FROM direct
    UNION
    SELECT reads.reader, columns, depth + 1 FROM found JOIN reads ON relation = found.reader
    -- Postgres lets views read each other in a circle.
    WHERE depth < 100
)
SELECT c.oid, n.nspname AS schema, c.relname AS name, c.relkind = 'm' AS materialized,
       c.relispopulated AS populated, pg_get_userbyid(c.relowner) AS owner,
       pg_has_role(c.relowner, 'USAGE') AND c.relpersistence <> 't' AS may_change,
       array_remove(array_agg(DISTINCT column_name), NULL) AS columns
FROM found LEFT JOIN unnest(found.columns) AS column_name ON true
JOIN pg_class c ON c.oid = reader JOIN pg_namespace n ON n.oid = c.relnamespace
GROUP BY c.oid, n.nspname ORDER BY max(depth), 2, 3;

-- name: indexes
SELECT n.nspname AS schema, c.relname AS name, i.indisunique OR i.indisexclusion AS is_unique,
       -- An expression may turn NULL into a value.
       i.indexprs IS NULL
         AND NOT coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::boolean, false) AS nulls_distinct,
       ARRAY(SELECT attname::text FROM pg_attribute a
             WHERE attrelid = i.indrelid AND attnum > 0 AND (attnum = ANY (i.indkey) OR EXISTS (
                 SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
                   AND refobjid = i.indrelid AND refobjsubid = a.attnum))
             ORDER BY attnum) AS columns
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE i.indrelid = to_regclass(%s) AND NOT i.indisprimary ORDER BY 2;

-- name: definition
-- The statements that make a view again, with all that dropping it would lose.
WITH v AS (
    SELECT c.*, c.oid::regclass::text AS name, pg_get_userbyid(relowner) AS owner,
           CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind
    FROM pg_class c WHERE c.oid = %s
), columns AS (
    SELECT a.* FROM v JOIN pg_attribute a ON a.attrelid = v.oid AND a.attnum > 0
), grants AS (
    SELECT '' AS of_column, (aclexplode(coalesce(relacl, acldefault('r', relowner)))).* FROM v
    UNION ALL
    SELECT format(' (%%I)', attname), (aclexplode(attacl)).* FROM columns
), statements (step, statement) AS (
    SELECT 1, format('CREATE %%s %%s%%s%%s AS%%s%%s', kind, name,
        (SELECT ' WITH (' || string_agg(format('%%I = %%L', option_name, option_value), ', ') || ')'
         FROM pg_options_to_table(reloptions)),
        (SELECT format(' TABLESPACE %%I', spcname) FROM pg_tablespace WHERE oid = reltablespace),
        E'\n' || rtrim(pg_get_viewdef(oid), ';'),
        -- A refresh runs the query as the view's owner. Creating it with data would not.
        CASE relkind WHEN 'm' THEN E'\nWITH NO DATA' END) FROM v
    UNION ALL
    SELECT 2, format('ALTER %%s %%s OWNER TO %%I', kind, name, owner) FROM v WHERE owner <> current_user
    UNION ALL
    -- Default privileges would give the new view to roles that did not have the old one.
    SELECT 3, format('REVOKE ALL ON %%s FROM %%s', name, (
        SELECT string_agg(CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ')
        FROM (SELECT relowner AS grantee UNION
              SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl
              WHERE defaclobjtype = 'r' AND pg_get_userbyid(defaclrole) = current_user) AS given))
    FROM v
    UNION ALL
    SELECT 4, format('GRANT %%s ON %%s TO %%s%%s',
        string_agg(DISTINCT privilege_type || of_column, ', '), name,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM v, grants GROUP BY name, grantee, is_grantable
    UNION ALL
    SELECT 5, pg_get_indexdef(indexrelid) FROM v JOIN pg_index ON indrelid = v.oid
    UNION ALL
    SELECT 5, pg_get_statisticsobjdef(s.oid) FROM v JOIN pg_statistic_ext s ON stxrelid = v.oid
    UNION ALL
    SELECT 5, pg_get_triggerdef(t.oid) FROM v JOIN pg_trigger t ON tgrelid = v.oid
    UNION ALL
    SELECT 5, rtrim(pg_get_ruledef(r.oid), ';') FROM v JOIN pg_rewrite r ON ev_class = v.oid
    WHERE rulename <> '_RETURN'
    UNION ALL
    SELECT 5, format('ALTER VIEW %%s ALTER %%I SET DEFAULT %%s', name, attname, pg_get_expr(adbin, adrelid))
    FROM v, columns JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    UNION ALL
    SELECT 6, format('COMMENT ON %%s IS %%L', CASE objsubid WHEN 0 THEN kind || ' ' || name
                     ELSE format('COLUMN %%s.%%I', name, attname) END, description)
    FROM v JOIN pg_description ON objoid = v.oid AND classoid = 'pg_class'::regclass
    LEFT JOIN columns ON attnum = objsubid
)
SELECT statement FROM statements ORDER BY step, statement;

-- name: published
SELECT FROM pg_publication, pg_get_publication_tables(pubname::text) AS published
WHERE (relid = %(table)s::regclass
       OR relid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = %(table)s::regclass))
  AND EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())
LIMIT 1;
