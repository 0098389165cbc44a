"""Things that applications do and that capture by triggers tends to get wrong.

Each is a schema with its first rows, and then a change. Their names say what the trap is.
"""

PLAIN = (
    "CREATE TABLE m(id INTEGER PRIMARY KEY, v); INSERT INTO m VALUES (1, 'a'), (2, 'b'), (3, 'c')"
)
KEYLESS = "CREATE TABLE m(v); INSERT INTO m VALUES ('x'), ('y'), ('y'), ('z')"
UNIQUE = (
    "CREATE TABLE m(id INTEGER PRIMARY KEY, mac TEXT UNIQUE, ip TEXT UNIQUE);"
    "INSERT INTO m VALUES (1, 'aa', '.1'), (2, 'bb', '.2'), (3, 'cc', '.3')"
)
LONG = "column_" + "n" * 70

HISTORIES = {
    "values_that_json_cannot_hold": (
        PLAIN,
        """INSERT INTO m(v) VALUES (1.0 / 3), (5e-324), (1.7976931348623157e308), (1e999), (-1e999),
           (9223372036854775807), (-9223372036854775807 - 1), (2.0), (x''), (x'00fe'), (''), (NULL),
           (char(0)), (CAST(x'c328' AS TEXT)), (char(128512)), ('{"$blob": "AA=="}')""",
    ),
    "values_of_another_type_than_their_column": (
        "CREATE TABLE m(id INTEGER PRIMARY KEY, n INT, at DATETIME, r REAL, b BLOB)",
        """INSERT INTO m VALUES (1, 'none', 17, 'x', 'text'), (2, 0.25, 'today', 3, 4),
           (3, x'07', 2460000.5, '', 1.5)""",
    ),
    "only_the_type_of_a_value_changes": (
        "CREATE TABLE m(id INTEGER PRIMARY KEY, v); INSERT INTO m VALUES (1, 1), (2, 1), (3, '1')",
        "UPDATE m SET v = CASE id WHEN 1 THEN 1.0 WHEN 2 THEN '1' ELSE x'31' END",
    ),
    "replace_evicts_two_rows": (UNIQUE, "REPLACE INTO m VALUES (9, 'aa', '.2')"),
    "update_or_replace_evicts": (UNIQUE, "UPDATE OR REPLACE m SET mac = 'bb' WHERE id = 1"),
    "the_evicting_row_is_gone_again": (
        UNIQUE,
        "REPLACE INTO m VALUES (9, 'aa', '.9'); DELETE FROM m WHERE id = 9",
    ),
    "replace_is_declared_in_the_schema": (
        "CREATE TABLE m(id INTEGER PRIMARY KEY, v UNIQUE ON CONFLICT REPLACE);"
        "INSERT INTO m VALUES (1, 'a')",
        "INSERT INTO m VALUES (2, 'a')",
    ),
    "a_unique_index_comes_evicts_and_goes": (
        PLAIN,
        "CREATE UNIQUE INDEX i ON m(upper(v)); REPLACE INTO m VALUES (9, 'A'); DROP INDEX i",
    ),
    "replace_evicts_through_the_rowid": (
        "CREATE TABLE m(k TEXT PRIMARY KEY NOT NULL); INSERT INTO m VALUES ('a')",
        "REPLACE INTO m(rowid, k) VALUES (1, 'b')",
    ),
    "conflict_clauses_reach_the_triggers": (
        UNIQUE,
        """INSERT OR IGNORE INTO m VALUES (4, 'aa', '.4'), (5, 'ee', '.5');
           UPDATE OR IGNORE m SET mac = 'same'; UPDATE OR FAIL m SET ip = ip || '0';
           INSERT OR ROLLBACK INTO m VALUES (6, 'ff', '.6')""",
    ),
    "a_key_changes_only_in_case": (
        "CREATE TABLE m(k TEXT COLLATE NOCASE PRIMARY KEY, v) WITHOUT ROWID;"
        "INSERT INTO m VALUES ('pump', 1), ('fan', 2)",
        "REPLACE INTO m VALUES ('Pump', 3); UPDATE m SET k = 'FAN' WHERE k = 'fan'",
    ),
    "keys_shift_onto_each_other": (PLAIN, "UPDATE m SET id = id - 1"),
    "the_key_is_set_as_rowid": (PLAIN, "UPDATE m SET rowid = 70 WHERE id = 2"),
    "keys_that_look_alike": (
        "CREATE TABLE m(k PRIMARY KEY, v); INSERT INTO m VALUES (1, 'a'), ('1', 'b'), (x'31', 'c')",
        """DELETE FROM m WHERE k = '1'; REPLACE INTO m VALUES (1.0, 'd');
           INSERT INTO m VALUES (CAST(x'ff' AS TEXT), 1), (char(0), 2), (1e999, 3), (1e-7, 4),
           (printf('%.300c', 'k'), 5)""",
    ),
    "null_in_several_keys": (
        "CREATE TABLE m(a TEXT, b INT, v, PRIMARY KEY (a, b));"
        "INSERT INTO m VALUES (NULL, 1, 'x'), (NULL, 1, 'y'), ('k', 1, 'z')",
        """UPDATE m SET a = 'n' WHERE v = 'x'; UPDATE m SET b = NULL WHERE v = 'z';
           INSERT INTO m VALUES (NULL, 1, 'y')""",
    ),
    "an_upsert_without_rowid": (
        "CREATE TABLE m(site BLOB, day TEXT, n, PRIMARY KEY (day DESC, site)) WITHOUT ROWID;"
        "INSERT INTO m VALUES (x'0a', 'mon', 1), (x'0b', 'mon', 1)",
        "INSERT INTO m VALUES (x'0a', 'mon', 1), (x'0a', 'tue', 1)"
        " ON CONFLICT (day, site) DO UPDATE SET n = n + 1",
    ),
    "vacuum_renumbers_rows": (
        KEYLESS,
        "DELETE FROM m WHERE rowid < 3; VACUUM; UPDATE m SET v = 'w' WHERE v = 'z'",
    ),
    "a_column_is_called_rowid": (
        "CREATE TABLE m(rowid, v); INSERT INTO m VALUES (1, 'a'), (1, 'b')",
        "DELETE FROM m WHERE v = 'a'; INSERT INTO m VALUES (1, 'c')",
    ),
    "a_new_column_hides_the_rowid": (
        KEYLESS,
        "ALTER TABLE m ADD COLUMN rowid DEFAULT 1; DELETE FROM m WHERE v = 'x'",
    ),
    "everything_is_deleted": (PLAIN, "DELETE FROM m"),
    "a_default_fills_a_new_column": (PLAIN, "ALTER TABLE m ADD COLUMN unit NOT NULL DEFAULT 'kPa'"),
    "a_column_is_dropped": (PLAIN, "ALTER TABLE m DROP COLUMN v; INSERT INTO m VALUES (4)"),
    "a_column_comes_back_empty": (PLAIN, "ALTER TABLE m DROP COLUMN v; ALTER TABLE m ADD COLUMN v"),
    "the_key_is_renamed": (PLAIN, "ALTER TABLE m RENAME id TO n; DELETE FROM m WHERE n = 1"),
    "the_table_is_renamed": (PLAIN, "ALTER TABLE m RENAME TO n; INSERT INTO n VALUES (4, 'd')"),
    "two_tables_swap_names": (
        f"{PLAIN}; CREATE TABLE n(id INTEGER PRIMARY KEY, v); INSERT INTO n VALUES (7, 'g')",
        "ALTER TABLE m RENAME TO x; ALTER TABLE n RENAME TO m; ALTER TABLE x RENAME TO n",
    ),
    "the_table_is_rebuilt": (
        PLAIN,
        """BEGIN; CREATE TABLE copy(id INTEGER PRIMARY KEY, v);
           INSERT INTO copy SELECT id, upper(v) FROM m WHERE id > 1;
           DROP TABLE m; ALTER TABLE copy RENAME TO m; COMMIT; INSERT INTO m VALUES (8, 'h')""",
    ),
    "a_table_is_created": (PLAIN, "CREATE TABLE n(a, b); INSERT INTO n VALUES (1, 2)"),
    "triggers_of_the_application_write": (
        f"{PLAIN}; CREATE TABLE audit(what)",
        """CREATE TRIGGER stamp AFTER INSERT ON m BEGIN
           UPDATE m SET v = v || '!' WHERE id = new.id; INSERT INTO audit VALUES (new.id); END;
           INSERT INTO m VALUES (4, 'd')""",
    ),
    "a_trigger_of_the_application_cuts_ours_off": (
        PLAIN,
        """CREATE TRIGGER quiet AFTER UPDATE ON m BEGIN SELECT RAISE(IGNORE); END;
           UPDATE m SET v = 'q'""",
    ),
    "a_foreign_key_cascades": (
        f"{PLAIN}; CREATE TABLE part(m REFERENCES m ON DELETE CASCADE ON UPDATE CASCADE);"
        "INSERT INTO part VALUES (1), (2)",
        "PRAGMA foreign_keys = ON; DELETE FROM m WHERE id = 1; UPDATE m SET id = 5 WHERE id = 2",
    ),
    "work_is_rolled_back": (
        PLAIN,
        """BEGIN; DELETE FROM m; ROLLBACK; BEGIN; UPDATE m SET v = 1; SAVEPOINT s;
           DROP TABLE m; ROLLBACK TO s; COMMIT""",
    ),
    "columns_are_generated": (
        "CREATE TABLE m(c REAL, f AS (c * 1.8 + 32), k AS (c + 273) STORED)",
        "INSERT INTO m VALUES (20), (30); UPDATE m SET c = 25 WHERE c = 20",
    ),
    "names_that_need_quoting": (
        f"""CREATE TABLE "it's ""odd""; %s"("order" PRIMARY KEY, "a""b", org_id, _exact, ctid,
            "größe", "?", {LONG}_a, {LONG}_b)""",
        """INSERT INTO "it's ""odd""; %s" VALUES (1, 2, 3, 4, 5, 6, 7, 8, 9)""",
    ),
    "virtual_tables_stand_beside": (
        f"{PLAIN}; CREATE VIRTUAL TABLE words USING fts5(text);"
        "CREATE VIRTUAL TABLE boxes USING rtree(id, low, high); CREATE VIEW w AS SELECT * FROM m",
        "INSERT INTO words VALUES ('x'); INSERT INTO boxes VALUES (1, 0, 1); UPDATE m SET v = 0",
    ),
}
