-- What it takes to report, and to correct, the values that a typed column cannot hold.

-- How many of a device's rows with one schema have NULL for a value in the mirror column `name`.
-- A write adds to `rows`, and a later count corrects it. A row with no name only asks for a count.
CREATE TABLE tidegate.misfits (
    device_id   bigint NOT NULL REFERENCES tidegate.devices ON DELETE CASCADE,
    -- No foreign key: its check would make ingest wait for an approval in progress.
    review_id   bigint NOT NULL,
    name        text NOT NULL,
    device_name text NOT NULL DEFAULT '',
    rows        bigint NOT NULL DEFAULT 0,
    counted_at  timestamptz,
    rests_until timestamptz,
    PRIMARY KEY (device_id, review_id, name)
);
CREATE INDEX ON tidegate.misfits (review_id);

ALTER TABLE tidegate.schema_reviews
    -- A list of {column, reason, is_accepted}. One that is not accepted opens the review again.
    ADD questions jsonb NOT NULL DEFAULT '[]',
    -- Whether an earlier release wrote the schema's rows, and so may have rounded values.
    ADD needs_reread boolean NOT NULL DEFAULT false;
CREATE INDEX ON tidegate.schema_reviews (id) WHERE needs_reread;
CREATE INDEX ON tidegate.schema_reviews (id) WHERE questions <> '[]';

UPDATE tidegate.schema_reviews SET needs_reread = true WHERE status = 'approved';

-- A pattern ignored the last columns of a wide table with no word. No narrower table lacked room.
UPDATE tidegate.schema_reviews
SET questions = (SELECT jsonb_agg(jsonb_build_object('column', name, 'reason', 'no_room', 'is_accepted', false))
                 FROM jsonb_array_elements(mapping -> 'ignored') AS name)
WHERE decided_by IN ('auto_approve_tables', 'allow_additive_continue')
  AND jsonb_array_length(mapping -> 'columns') >= 300
  AND mapping -> 'ignored' -> -1 = schema -> 'columns' -> -1 -> 'name';
