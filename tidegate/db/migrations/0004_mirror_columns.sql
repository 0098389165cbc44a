-- What erasing a column and approving ahead of a rollout need.

-- Each mirror column that has held a device's column, also after no mapping writes it any more.
CREATE TABLE tidegate.mirror_columns (
    source_id     integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    mirror_table  text NOT NULL,
    name          text NOT NULL,
    -- A device's name for it can be too long for an index entry, so these are not part of the key.
    device_names  text[] NOT NULL,
    PRIMARY KEY (source_id, mirror_table, name)
);

-- Rows of the sample file that a review was opened from, as a JSON array, until it is approved.
CREATE TABLE tidegate.review_samples (
    review_id bigint PRIMARY KEY REFERENCES tidegate.schema_reviews ON DELETE CASCADE,
    rows      bytea NOT NULL
);
