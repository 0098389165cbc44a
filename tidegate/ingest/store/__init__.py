"""Ingest's own tables: its place in Kafka, deduplication records, and staged batches."""
