"""The outbox: all that goes to Kafka commits with its change, and the relay then publishes it."""
