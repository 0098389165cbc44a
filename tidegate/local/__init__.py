"""Fetches and supervises a local Kafka, RabbitMQ and Postgres."""
