-- After a restore, a row that was born at or below this journal entry may be in the record already.
ALTER TABLE tidegate.edge_table_lineages ADD highest_entry bigint NOT NULL DEFAULT 0;
