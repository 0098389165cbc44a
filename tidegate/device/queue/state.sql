-- name: create
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS lineages (
    id       INTEGER PRIMARY KEY,
    name     TEXT NOT NULL UNIQUE,
    progress TEXT NOT NULL,
    record   TEXT NOT NULL
);
-- Changes that wait for a receipt, each as it goes into a batch.
CREATE TABLE IF NOT EXISTS queue (
    lineage INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    body    BLOB NOT NULL,
    PRIMARY KEY (lineage, seq)
);
-- The sent rows, which the mirror will hold once the queue is empty: a digest of each, and the number
-- of its last change. The digest is NULL for a row that was too large to send.
CREATE TABLE IF NOT EXISTS ledger (
    lineage INTEGER NOT NULL,
    key     TEXT NOT NULL,
    digest  INTEGER,
    seq     INTEGER NOT NULL,
    PRIMARY KEY (lineage, key)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS unsent ON ledger (lineage) WHERE digest IS NULL;

-- name: upgrade_2
-- The JSON in `lineages` may now have fields that format 1's agent cannot read.
-- For `every_change` tables: a digest of each row's values in each unique index.
CREATE TABLE IF NOT EXISTS unique_values (
    lineage INTEGER NOT NULL,
    digest  BLOB NOT NULL,
    key     TEXT NOT NULL,
    PRIMARY KEY (lineage, digest)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS unique_values_by_key ON unique_values (lineage, key);

-- name: upgrade_3
-- Each change has its row's stamp and the time at which it was read, and each sent row its birth.
ALTER TABLE queue ADD stamp INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queue ADD seen INTEGER;
ALTER TABLE ledger ADD born INTEGER NOT NULL DEFAULT 0;
-- The keys that the journal has named, until their rows are read.
CREATE TABLE changed (
    lineage INTEGER NOT NULL,
    key     TEXT NOT NULL,
    born    INTEGER NOT NULL,
    due     INTEGER,
    PRIMARY KEY (lineage, key)
) WITHOUT ROWID;
CREATE INDEX changed_due ON changed (lineage, due) WHERE due IS NOT NULL;
-- Journal entries that were read.
CREATE TABLE landmarks (
    id       INTEGER PRIMARY KEY,
    seq      INTEGER NOT NULL,
    nonce    INTEGER NOT NULL,
    timeline INTEGER NOT NULL
);
-- Digests of pages of sent rows: see sent_pages.py. An id is never used again.
CREATE TABLE pages (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    lineage   INTEGER NOT NULL,
    row_count INTEGER NOT NULL DEFAULT 0,
    digest    BLOB,
    has_blobs INTEGER NOT NULL DEFAULT 0
);
ALTER TABLE ledger ADD page INTEGER NOT NULL DEFAULT 0;
CREATE TRIGGER sent_row_changed AFTER UPDATE ON ledger WHEN old.page
BEGIN UPDATE pages SET digest = NULL WHERE id = old.page AND digest NOT NULL; END;
CREATE TRIGGER sent_row_removed AFTER DELETE ON ledger WHEN old.page
BEGIN UPDATE pages SET digest = NULL WHERE id = old.page AND digest NOT NULL; END;
-- To change a table, add the next `upgrade_N` below. Never edit a step that has been released.

-- name: check_integrity
PRAGMA integrity_check(1);

-- name: schema
SELECT name, sql FROM sqlite_master;

-- name: all_json
-- SQLite's own check does not look inside values.
SELECT value FROM notes
UNION ALL SELECT body FROM queue WHERE length(body) > 0;

-- name: all_keys
SELECT key FROM ledger UNION ALL SELECT key FROM changed;

-- name: note
SELECT value FROM notes WHERE name = ?;

-- name: set_note
REPLACE INTO notes VALUES (?, ?);

-- name: lineages
SELECT id, name, progress, record FROM lineages ORDER BY id;

-- name: save_lineage
REPLACE INTO lineages VALUES (?, ?, ?, ?);

-- name: remove_lineage
DELETE FROM lineages WHERE id = ?;

-- name: enqueue
INSERT OR FAIL INTO queue VALUES (?, ?, ?, ?, ?);

-- name: queued_after
SELECT seq, body, stamp, seen FROM queue WHERE lineage = ? AND seq > ? ORDER BY seq;

-- name: queued_change
SELECT length(body), substr(body, 1, 60), seen FROM queue WHERE lineage = ? AND seq = ?;

-- name: remove_change
DELETE FROM queue WHERE lineage = ? AND seq = ?;

-- name: first_queued
SELECT min(seq) FROM queue WHERE lineage = ? AND seq > ?;

-- name: measure_queue
SELECT count(*), coalesce(sum(length(body)), 0) FROM queue WHERE lineage = ? AND seq <= ?;

-- name: dequeue
DELETE FROM queue WHERE lineage = ? AND seq <= ?;

-- name: mark_oversized
UPDATE ledger SET digest = NULL WHERE lineage = ? AND seq = ?;

-- name: remove_marker
DELETE FROM queue WHERE lineage = ? AND seq = ? AND length(body) = 0;

-- name: sent_row
SELECT digest, seq, born FROM ledger WHERE lineage = ? AND key = ?;

-- name: sent_digests
SELECT key, digest FROM ledger WHERE lineage = ? AND key IN (?);

-- name: sent_keys
SELECT key FROM ledger WHERE lineage = ? AND key > ? ORDER BY key LIMIT ?;

-- name: sent_key_ahead
SELECT key FROM ledger WHERE lineage = ? AND key > ? ORDER BY key LIMIT 1 OFFSET ?;

-- name: unpaged_keys
-- With no upper bound, an empty BLOB stands in: it sorts after all text.
SELECT key FROM ledger WHERE lineage = ?1 AND key > ?2 AND key <= coalesce(?3, x'')
AND page NOT IN (SELECT id FROM pages WHERE lineage = ?1 AND digest NOT NULL)
ORDER BY key LIMIT ?4;

-- name: long_keys
SELECT key FROM ledger WHERE lineage = ? AND length(key) > ?;

-- name: oldest_change
SELECT min(seq) FROM ledger WHERE lineage = ?;

-- name: oversized_keys
SELECT key FROM ledger INDEXED BY unsent WHERE lineage = ? AND digest IS NULL LIMIT 3;

-- name: put_sent_row
-- Not REPLACE, which fires no trigger for the old row.
INSERT INTO ledger VALUES (?, ?, ?, ?, ?, 0)
ON CONFLICT (lineage, key) DO UPDATE SET digest = ?3, seq = ?4, born = ?5;

-- name: add_sent_row
-- With FAIL, as in `enqueue`, SQLite need not be ready to undo one statement of many rows.
INSERT OR FAIL INTO ledger VALUES (?, ?, ?, ?, ?, ?);

-- name: remove_sent_row
DELETE FROM ledger WHERE lineage = ? AND key = ?;

-- name: clear_sent_rows
DELETE FROM ledger WHERE lineage = ? AND coalesce(seq < ?, 1);

-- name: page_of_key
SELECT id, row_count, pages.digest, has_blobs FROM ledger CROSS JOIN pages ON id = page
WHERE ledger.lineage = ? AND key = ?;

-- name: pages_of_keys
SELECT key, id FROM ledger CROSS JOIN pages ON id = page WHERE ledger.lineage = ? AND key IN (?);

-- name: page_ids
SELECT id FROM pages WHERE lineage = ?;

-- name: add_page
INSERT INTO pages (lineage) VALUES (?);

-- name: join_page
UPDATE ledger SET page = ?1 WHERE lineage = ?2 AND key = ?3 AND page <> ?1;

-- name: save_page
UPDATE pages SET row_count = ?2, digest = ?3, has_blobs = ?4 WHERE id = ?1;

-- name: remove_page
DELETE FROM pages WHERE id = ?;

-- name: unique_holder
SELECT key FROM unique_values WHERE lineage = ? AND digest = ?;

-- name: set_unique_value
REPLACE INTO unique_values VALUES (?, ?, ?);

-- name: remove_unique_values
DELETE FROM unique_values INDEXED BY unique_values_by_key WHERE lineage = ? AND key = ?;

-- name: clear_unique_values
DELETE FROM unique_values WHERE lineage = ?;

-- name: changed_row
SELECT born, due FROM changed WHERE lineage = ? AND key = ?;

-- name: marked_keys
SELECT key FROM changed WHERE lineage = ? AND key IN (?);

-- name: put_changed_row
REPLACE INTO changed VALUES (?, ?, ?, ?);

-- name: remove_changed_row
DELETE FROM changed WHERE lineage = ? AND key = ?;

-- name: due_keys
SELECT key FROM changed INDEXED BY changed_due
WHERE lineage = ? AND due IS NOT NULL ORDER BY due LIMIT ?;

-- name: remove_undue_rows
DELETE FROM changed WHERE lineage = ? AND due IS NULL;

-- name: forget_births
UPDATE changed SET born = 0 WHERE lineage = ?;

-- name: clear_changed_rows
DELETE FROM changed WHERE lineage = ?;

-- name: add_landmark
INSERT INTO landmarks (seq, nonce, timeline) VALUES (?, ?, ?);

-- name: thin_landmarks
-- All of the last 4,000 stay, and of the four million before them one in 256.
DELETE FROM landmarks WHERE id < ?1 - 4000 AND (id % 256 <> 1 OR id < ?1 - 4000000);

-- name: landmarks
SELECT seq, nonce, timeline FROM landmarks WHERE seq BETWEEN ? AND ? ORDER BY seq DESC;

-- name: pass_on_landmarks
UPDATE landmarks SET timeline = ? WHERE timeline = ? AND seq <= ?;
