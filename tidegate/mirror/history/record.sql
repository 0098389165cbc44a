-- name: row
-- A row from before there was a record has no number, and has lived since its generation began.
coalesce(_tg_row, hashtextextended(_key, 0) | (1::bigint << 63))

-- name: is_retired
-- A kept row whose key a later generation took before there was a record.
(_tg_row IS NULL AND _key ~ '@[0-9]+$')

-- name: life
coalesce(_tg_life, int8multirange(int8range(
    coalesce(_tg_born, {generation}), CASE WHEN {is_retired} THEN {generation} + 1 END)))

-- name: fields
_device, _key, {row}, _tg_birth, ({life})::text, _tg_created_at, _tg_deleted_at, _tg_ended_by,
_tg_copied_from, _epoch, _seq, {generation}

-- name: in_mirror
-- One index lookup for each key: under stale statistics a join would read the whole table. A kept
-- row whose key was used again has that key, `@` and a number.
SELECT given.device, given.key, found.*, NULL::bigint
FROM unnest($1::text[], $2::text[]) AS given (device, key),
LATERAL (
    SELECT {fields} FROM {table}
    WHERE _device = given.device AND _key >= given.key AND _key <= given.key || $3
      AND (_key = given.key OR starts_with(_key, given.key || '@') AND _tg_row IS NOT NULL)
      AND _tg_ended_by IS DISTINCT FROM 'moved'
    OFFSET 0
) AS found;

-- name: in_history
SELECT given.device, given.key, found.* FROM unnest($1::text[], $2::text[]) AS given (device, key),
LATERAL (
    SELECT {fields}, _history_id FROM {table}
    WHERE _device = given.device AND _key >= given.key AND _key < given.key || 'A'
      AND (_key = given.key OR starts_with(_key, given.key || '@'))
      AND _tg_ended_by <> 'moved' AND _reason <> 'baseline'
    OFFSET 0
) AS found;

-- name: holders
-- The devices that have any of these keys with one of these births, or with none.
SELECT device FROM unnest($1::text[]) WITH ORDINALITY AS given (device, place),
LATERAL (
    SELECT count(*) FILTER (WHERE _tg_birth | 1 = ANY ($3::bigint[])) AS exact, count(*) AS keys
    FROM (SELECT _tg_birth FROM {table} WHERE _device = given.device AND _key = ANY ($2::text[])
          UNION ALL
          SELECT _tg_birth FROM {history} WHERE _device = given.device AND _key = ANY ($2::text[])
    ) AS rows
) AS found
WHERE keys > 0 ORDER BY exact DESC, place LIMIT 3;

-- name: keep
-- Copies rows to the history table as they stand, with what the record says of their end.
INSERT INTO {history} (_op, _reason, _generation, _tg_row, _tg_life, _tg_deleted_at, _tg_ended_by, {names})
SELECT given.op, given.reason, mirror.{generation}, given.id, given.life, given.at, given.ended_by, {columns}
FROM unnest($2::text[], $3::text[], $4::text[], $5::bigint[], $6::int8multirange[], $7::timestamptz[],
            $8::text[]) AS given (key, op, reason, id, life, at, ended_by),
LATERAL (SELECT * FROM {table} WHERE _device = $1 AND _key = given.key OFFSET 0) AS mirror;

-- name: mark
-- Says of rows that stay in the mirror whether they have ended, and gives each its `_key`.
UPDATE {table} AS mirror
SET _key = given.new_key, _tg_row = given.id, _tg_life = given.life, _tg_deleted_at = given.at,
    _tg_ended_by = given.ended_by {stamp}
FROM unnest($2::text[], $3::text[], $4::bigint[], $5::int8multirange[], $6::timestamptz[], $7::text[])
    AS given (key, new_key, id, life, at, ended_by)
WHERE mirror._device = $1 AND mirror._key = given.key AND mirror._key = ANY ($2::text[]);

-- name: remove
DELETE FROM {table} WHERE _device = $1 AND _key = ANY ($2::text[]);

-- name: set_aside
UPDATE {table} SET _tg_ended_by = 'moved' WHERE _device = $1 AND _key = ANY ($2::text[]);

-- name: revive
-- The entry stays, as a version that a restore has displaced.
UPDATE {history} SET _tg_ended_by = NULL WHERE _history_id = ANY ($1::bigint[]);

-- name: swept
-- A device's rows of the epochs below a rank, each with its end: that of the first break after it.
SELECT mirror.*, {row} AS _tg_id, coalesce(_tg_ended_by, CASE WHEN {is_retired} THEN 'replacement' END,
                                           broken.ended_by) AS _tg_why,
       CASE WHEN upper_inf({life}) THEN {life} * int8multirange(int8range(
                NULL, greatest(broken.tick, coalesce(_tg_born, {generation}) + 1)))
            ELSE {life} END AS _tg_lived
FROM {table} AS mirror,
LATERAL (SELECT * FROM unnest($4::integer[], $5::bigint[], $6::text[]) AS b (below, tick, ended_by)
         WHERE mirror._epoch < b.below LIMIT 1) AS broken
WHERE _device = $1 AND _epoch < $2 AND ($3::text[] IS NULL OR _key = ANY ($3::text[]))
  AND _tg_ended_by IS DISTINCT FROM 'moved'

-- name: keep_swept
INSERT INTO {history} (_op, _reason, _generation, _tg_row, _tg_life, _tg_deleted_at, _tg_ended_by, {names})
SELECT 'delete', CASE WHEN mirror.{generation} < $8 THEN 'new_generation'
                      WHEN mirror._epoch < $9 THEN 'unproven_epoch' ELSE 'deleted' END,
       mirror.{generation}, _tg_id, _tg_lived, coalesce(mirror._tg_deleted_at, $7), _tg_why, {columns}
FROM ({swept}) AS mirror WHERE $10 OR mirror._epoch < $9 ORDER BY mirror._epoch, mirror._seq;

-- name: mark_swept
UPDATE {table} AS kept
SET _tg_row = _tg_id, _tg_life = _tg_lived, _tg_deleted_at = $7, _tg_ended_by = _tg_why {stamp}
FROM ({swept} AND _tg_ended_by IS NULL AND NOT {is_retired}) AS swept
WHERE kept._device = $1 AND kept._key = swept._key
  AND ($3::text[] IS NULL OR kept._key = ANY ($3::text[]));

-- name: fold
-- With every version kept, a delete has an entry already. That one becomes the record's.
WITH pairs AS MATERIALIZED (
    SELECT own.*, (
        SELECT max(_history_id) FROM {history}
        WHERE _device = $1 AND _key = own._key AND (_epoch, _seq) = (own._epoch, own._seq)
          AND _op = 'delete' AND _reason IN ('device', 'sweep') AND _tg_row IS NULL) AS _tg_version
    FROM {history} AS own
    WHERE _device = $1 AND _reason = 'deleted' AND _recorded_at = now() AND _tg_ended_by IS NOT NULL
      AND ($2::text[] IS NULL OR _key = ANY ($2::text[]))
), moved AS (
    UPDATE {history} AS entry SET ({record}) = ({from_pairs}) FROM pairs
    WHERE entry._history_id = pairs._tg_version RETURNING pairs._history_id
)
DELETE FROM {history} WHERE _history_id = ANY (ARRAY(SELECT * FROM moved));

-- name: carry
-- An amendment has copied a page of rows to another mirror table, and they are the same rows.
UPDATE {table} AS entry SET ({record}) = ({from_pairs})
FROM (SELECT * FROM {old} WHERE {page}) AS pairs
WHERE (entry._device, entry._key, entry._epoch, entry._seq)
    = (pairs._device, pairs._key, pairs._epoch, pairs._seq);
