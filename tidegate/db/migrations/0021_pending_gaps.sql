-- Gaps that were found outside a lineage's own transaction, such as when Kafka has lost records.
-- The sweep moves each to its lineage. There is no foreign key, so that noting one waits for no lock.
CREATE TABLE tidegate.pending_gaps (
    lineage_id bigint NOT NULL,
    cause      text NOT NULL,
    PRIMARY KEY (lineage_id, cause)
);
