-- What a message in the compact format can refer to. If either is lost, devices send it again.

-- The heading of each table's current epoch, byte for byte, since the handle is its hash.
CREATE TABLE tidegate.compact_headings (
    device_id    bigint NOT NULL REFERENCES tidegate.devices ON DELETE CASCADE,
    source_table text NOT NULL,
    handle       bigint NOT NULL,
    heading      bytea NOT NULL,
    PRIMARY KEY (device_id, source_table)
);
CREATE INDEX compact_headings_by_handle ON tidegate.compact_headings (device_id, handle);

ALTER TABLE tidegate.device_statuses
    -- The status without its `tables` and `conditions`, if the device asked for the format.
    ADD other_fields    jsonb,
    -- In seconds. An agent that does not say sends a status every minute.
    ADD status_interval double precision NOT NULL DEFAULT 60;

-- The MQTT bytes of each device's messages and of their receipts, by calendar month in UTC.
CREATE TABLE tidegate.device_traffic (
    device_id bigint NOT NULL REFERENCES tidegate.devices ON DELETE CASCADE,
    month     date NOT NULL,
    bytes     bigint NOT NULL,
    PRIMARY KEY (device_id, month)
) WITH (fillfactor = 50);
