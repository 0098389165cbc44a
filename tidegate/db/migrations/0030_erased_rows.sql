-- What keeps erased rows out. Neither table has a value or an erased key in clear.

-- The values whose rows are erased. It goes by names, since a restored database may lack the source.
CREATE TABLE tidegate.erased_values (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source       text NOT NULL,
    source_table text NOT NULL,
    -- Empty for all devices.
    device       text NOT NULL,
    -- The devices' names for the column.
    names        text[] NOT NULL,
    salt         text NOT NULL,
    digest       text NOT NULL,
    UNIQUE (source, source_table, digest, device)
);

-- Each erased row, by which its versions with another value are known too. It outlasts its
-- lineage and its device, since the next of that name may send the same rows.
CREATE TABLE tidegate.erased_rows (
    device       text NOT NULL,
    lineage_id   bigint NOT NULL,
    key_digest   text NOT NULL,
    value_id     bigint NOT NULL REFERENCES tidegate.erased_values ON DELETE CASCADE,
    epoch_rank   integer NOT NULL,
    commit_seq   bigint NOT NULL,
    birth        bigint,
    database     text,
    is_present   boolean NOT NULL,
    held_until   bigint,
    stale_key    text,
    stale_change jsonb,
    in_force     boolean NOT NULL,
    PRIMARY KEY (device, key_digest, value_id, lineage_id, epoch_rank, commit_seq)
);
CREATE INDEX ON tidegate.erased_rows (value_id);
CREATE INDEX ON tidegate.erased_rows (lineage_id) WHERE stale_key IS NOT NULL;
CREATE INDEX ON tidegate.erased_rows (lineage_id) WHERE NOT in_force;
