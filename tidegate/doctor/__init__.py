"""Checks Postgres, Kafka and RabbitMQ against what Tidegate assumes of them. It changes nothing.

A module for each server yields `Finding`s, and raises `Unavailable` if its server does not answer.
`report` runs all three for `tidegate doctor`, and `tidegate.startup` acts on the findings that can
lose data.
"""
