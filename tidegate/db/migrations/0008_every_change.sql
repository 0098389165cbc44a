-- Whether the device sends each change of the table. A snapshot cannot make up for a missed one.
ALTER TABLE tidegate.edge_table_lineages ADD COLUMN every_change boolean NOT NULL DEFAULT false;
