"""The outbox: events and downlinks commit with their change, and the relay takes them to Kafka."""
