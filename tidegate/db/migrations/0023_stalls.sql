-- What shows that a source's messages do not move, and where they wait.
ALTER TABLE tidegate.source_states
    -- Since when its queue at the broker has not been seen empty. Unacknowledged messages count.
    ADD queued_since timestamptz,
    -- When the connector took the oldest message that is not in Postgres, if that is a while ago.
    ADD waiting_since timestamptz,
    -- Its partition of the ingress topic, or NULL if Kafka does not have it yet.
    ADD waiting_partition integer,
    -- The last message that was larger than the whole queue may be.
    ADD too_large_bytes bigint,
    ADD too_large_at timestamptz;
