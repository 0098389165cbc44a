"""Flink, Kafka Connect and a logical replica, for `make check-consumers`."""
