-- name: baseline
-- One index lookup for each key: under stale statistics a join would read the whole table.
INSERT INTO {history} (_op, _reason, _recorded_at, _generation, {names})
SELECT 'insert', 'baseline', coalesce({since}, timestamptz 'epoch'), mirror.{generation}, {columns}
FROM unnest($1::text[], $2::text[]) AS given (device, key),
LATERAL (SELECT * FROM {table} WHERE _device = given.device AND _key = given.key OFFSET 0) AS mirror
WHERE NOT EXISTS (
    SELECT FROM {history} WHERE _device = given.device AND _key = given.key
      AND _reason NOT IN ('new_generation', 'unproven_epoch', 'deleted') OFFSET 0);

-- name: versions
INSERT INTO {history} (_schema, {names}) SELECT {review_id}, {arrays};

-- name: has_versions
UPDATE tidegate.mirror_tables SET has_versions = true
WHERE source_id = (SELECT id FROM tidegate.sources WHERE name = %s) AND name = %s AND NOT has_versions;
