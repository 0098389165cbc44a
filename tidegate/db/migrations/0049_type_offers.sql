-- The offers of more useful types that no operator has been shown, so that `why` can point to them.

CREATE TABLE tidegate.type_offers (
    source_id    integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    source_table text NOT NULL,
    -- The review that shows them.
    review_id    bigint NOT NULL REFERENCES tidegate.schema_reviews ON DELETE CASCADE,
    -- The device's columns whose values a worker has yet to look at.
    unshown      text[] NOT NULL,
    -- A type for each column that has an offer. It has no values, which may be erased one day.
    offered      jsonb NOT NULL DEFAULT '{}',
    began_at     timestamptz NOT NULL DEFAULT now(),
    looked_at    timestamptz NOT NULL DEFAULT '-infinity',
    rests_until  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (source_id, source_table)
);
CREATE INDEX ON tidegate.type_offers (rests_until) WHERE unshown <> '{}';

-- Earlier releases made no offers.
INSERT INTO tidegate.type_offers (source_id, source_table, review_id, unshown)
SELECT DISTINCT ON (source_id, source_table) source_id, source_table, id,
       ARRAY(SELECT jsonb_array_elements(mapping -> 'columns') ->> 'source')
FROM tidegate.schema_reviews WHERE status = 'approved' ORDER BY source_id, source_table, id DESC;
