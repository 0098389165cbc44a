"""Row events: each change to a mirrored row, on its way from the mirror write to Kafka."""
