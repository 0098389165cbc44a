-- What partitioned mirrors and their retention need.

ALTER TABLE tidegate.mirror_tables
    -- As {column, interval, ticks_per_second}. NULL for a plain table.
    ADD partitioning      jsonb,
    -- Why the last attempt to expire its rows or make its partitions failed.
    ADD maintenance_error text;
