"""Row events on their way from a mirror write to Kafka.

`publisher` encodes them into the row outbox, `backfill` adds the rows that the mirror already has,
and `relay` takes them to Kafka.
"""
